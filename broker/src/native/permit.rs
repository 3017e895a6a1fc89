//! What each request takes. A new kind of request does not compile until it is decided here.

use std::sync::Arc;

use tidings_model::{Refusal, wire::Request};

use crate::{access::Rights, node::Node};

pub(super) async fn permit(node: &Arc<Node>, rights: &Rights, request: &Request) -> Result<(), Refusal> {
    match request {
        Request::Ping | Request::PingQuickly | Request::Credit(_) | Request::Unsubscribe => Ok(()),
        // These are carried out with the rights, which shape their answers.
        Request::Types
        | Request::Type(_)
        | Request::Explain { .. }
        | Request::Subscribe(_)
        | Request::Query { .. }
        | Request::Durable { .. }
        | Request::Durables => Ok(()),
        Request::Sources => rights.administer("listing sources"),
        Request::Network => rights.administer("listing brokers"),
        Request::View { .. } | Request::Views => rights.administer("managing views"),
        Request::Document { .. } | Request::Documents => rights.administer("managing documents"),
        Request::Metadata(_) => rights.administer("metadata"),
        Request::Definition { type_name, source }
        | Request::Publish { type_name, source, .. }
        | Request::Demand { type_name, source, .. } => rights.publish(type_name, source.as_ref()),
        Request::Advertise { offer, source, .. } => {
            let offered = &offer.event_type;
            rights.advertise(offered.name(), source.as_ref())?;
            Box::pin(rights.extend(node, offered.name(), offered.extends())).await
        }
        Request::Unadvertise { type_name, source } => rights.advertise(type_name, source.as_ref()),
        Request::Claim(source) => rights.adapt(Some(source)),
        // They concern the source that was claimed.
        Request::Begin(_) | Request::Offers { .. } | Request::Append { .. } => rights.adapt(None),
    }
}
