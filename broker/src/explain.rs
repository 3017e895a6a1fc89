//! Says how a subscription would be served. It checks and plans with the same code as one, and asks no source anything.

use std::{collections::BTreeSet, sync::Arc};

use tidings_model::{
    ChosenSource, Explanation, PrunedSource, Refusal, RefusalCode,
    filter::{Filter, attr},
};
use tidings_routing::{listing::Holders, planner::Asker};

use crate::{
    access::Rights,
    delivery, listings,
    node::{Node, blocking},
};

pub(crate) async fn explain(
    node: &Arc<Node>,
    rights: &Rights,
    type_name: String,
    filter: Option<String>,
) -> Result<Explanation, Refusal> {
    let listing = node.listings.fresh(node, &type_name).await;
    rights.explain(&type_name, &listing.versions)?;
    let (name, listed) = (type_name.clone(), listing.clone());
    let plan = blocking(node, move |node| {
        let filter = filter.as_deref().filter(|text| !text.trim().is_empty()).map(Filter::parse).transpose();
        let filter = filter.map_err(|error| Refusal::new(RefusalCode::Invalid, error))?;
        let known = delivery::check(&listed, &name, filter.as_ref(), false)?;
        let plan =
            known.then(|| listed.route(filter.as_ref(), Asker { broker: node.network.name(), republisher: None }));
        Ok::<_, Refusal>(plan.map(|plan| (listed.overlaps(&plan), plan)))
    });
    let Some((overlaps, plan)) = plan.await? else { return Err(listings::unknown_type(node, &type_name).await) };

    let (broker, ring) = (node.network.name(), node.network.ring());
    let chosen = |holders: &Arc<Holders>| {
        let mut chosen = ChosenSource::new(holders.source.clone(), holders.home().clone());
        chosen.earlier_holders = holders.brokers[1..].to_vec();
        chosen.reachable = ring.contains(holders.home());
        chosen.route = ring.route(broker, holders.home());
        chosen.republishers = holders.republishers.iter().map(|via| via.name.clone()).collect();
        chosen
    };
    let pruned = |holders: &Arc<Holders>| {
        let by_name = || vec![attr("_source").eq(&*holders.source).to_string()];
        PrunedSource::new(holders.source.clone(), holders.predicates.clone().unwrap_or_else(by_name))
    };
    let [asked, held] =
        [&plan, &listing.sources].map(|all| all.iter().map(|holders| &holders.source).collect::<BTreeSet<_>>());
    let advertised: BTreeSet<_> = listing.advertisements.iter().filter_map(|one| one.source.as_ref()).collect();
    let rendezvous = ring.rendezvous(&type_name);
    let mut explanation = Explanation::new(type_name, broker.clone(), rendezvous);
    explanation.sources = plan.iter().map(chosen).collect();
    explanation.pruned =
        listing.sources.iter().filter(|holders| !asked.contains(&holders.source)).map(pruned).collect();
    explanation.without_log = advertised.difference(&held).copied().cloned().collect();
    explanation.overlaps = overlaps;
    Ok(explanation)
}
