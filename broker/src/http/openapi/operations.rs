//! What each route takes and gives.

use super::{Content, Operation, notation::Member};

const TEXT: &[Content] = &[("text/plain", "string")];
const XML: &[Content] = &[("application/xml", "string")];
const TURTLE: &[Content] = &[("text/turtle", "string")];
const STREAM: &[Content] = &[("text/event-stream", "string"), ("application/x-ndjson", "Event or Notice")];
const SPARQL_ANSWERS: &[Content] = &[
    ("application/sparql-results+json", "object"),
    ("application/sparql-results+xml", "string"),
    ("text/csv", "string"),
    ("text/tab-separated-values", "string"),
    ("text/turtle", "string"),
    ("application/n-triples", "string"),
];

const FILTER: Member = ("filter?", "string", "A SQL WHERE expression over the type's attributes");
const NUMBERS: Member = ("numbers?", "plain|string", "string quotes bigint and numeric");
const AFTER: Member = ("after?", "integer", "The next of the page before");
const LIMIT: Member = ("limit?", "integer", "The most wanted; by default 100");
const RESUMING: &[Member] = &[("Last-Event-ID?", "string", "A cursor, which overrides from")];
const OFFERING: &[Member] = &[
    ("replace?", "boolean", "Accept a change that would break readers"),
    ("source?", "string", "Advertise in this source's name"),
    ("where?", "string", "A filter that all of the source's events satisfy"),
];
const SUBSCRIBING: &[Member] = &[
    FILTER,
    ("from?", "string", "now (the default), start, latest, a time or a cursor"),
    ("mode?", "events|state", "state sends the changes to a list of the keys that match"),
    ("until?", "string", "now, to end when caught up, or a time"),
    ("on_gap?", "fail|skip", "What to do when events are gone"),
    ("wait?", "boolean", "Accept a type that nobody advertises yet"),
    NUMBERS,
    ("format?", "json|xml", "xml needs server-sent events"),
    ("cursors?", "boolean", "Add a cursor to each event of NDJSON"),
];

const fn op(route: &'static str, id: &'static str, summary: &'static str) -> Operation {
    Operation::new(route, id, summary)
}

pub(super) static OPERATIONS: &[Operation] = &[
    op("GET /healthz", "checkLiveness", "Tell whether the broker runs").serves(TEXT),
    op("GET /readyz", "checkReadiness", "Tell whether the broker accepts writes").serves(TEXT),
    op("GET /metrics", "getMetrics", "Give metrics for Prometheus").serves(TEXT),
    op("GET /openapi.json", "getOpenApi", "Give this description").gives("object"),
    op("GET /v1/backup", "takeBackup", "Stream a backup of this broker")
        .serves(&[("application/octet-stream", "binary")]),
    op("GET /v1/network", "getNetwork", "List the brokers, and this one's links").gives("Network"),
    op("GET /v1/native", "upgradeClient", "Upgrade to the Rust client's protocol").statuses(&[101]),
    op("GET /v1/peer", "upgradePeer", "Upgrade to the protocol between brokers").statuses(&[101]),
    // Types and events
    op("GET /v1/types", "listTypes", "List the advertised types").gives("types=[Type]").serves(XML),
    op("POST /v1/types", "applyAdvertisements", "Carry out the advertise and unadvertise elements of a document")
        .query(OFFERING)
        .reads(XML),
    op("GET /v1/types/{type}", "getType", "Show a type").gives("Type").serves(XML),
    op("PUT /v1/types/{type}", "advertise", "Advertise a type, or its next version")
        .query(OFFERING)
        .takes("TypeDefinition")
        .reads(XML)
        .creates("Type"),
    op("DELETE /v1/types/{type}", "unadvertise", "Withdraw a type; its events stay until they expire").query(&[(
        "source?",
        "string",
        "Withdraw only this source's offer",
    )]),
    op(
        "POST /v1/types/{type}/events",
        "publish",
        "Publish events, all or none; the answer comes once they are on disk",
    )
    .query(&[("source?", "string", "By default the broker's name")])
    .headers(&[("Idempotency-Key?", "string", "For 24 hours, a repeat with this key stores nothing")])
    .takes("object or [object]")
    .reads(&[("application/x-ndjson", "string"), ("text/csv", "string"), ("application/xml", "string")])
    .gives("Receipt"),
    op("GET /v1/types/{type}/events", "subscribe", "Stream events and notices")
        .query(SUBSCRIBING)
        .headers(RESUMING)
        .serves(STREAM),
    op(
        "POST /v1/types/{type}/subscribe",
        "subscribeWithBody",
        "Stream events and notices, with the filter as the body",
    )
    .query(SUBSCRIBING.split_at(1).1)
    .headers(RESUMING)
    .reads(TEXT)
    .serves(STREAM),
    op("GET /v1/types/{type}/explain", "explain", "Show how a subscription would be served")
        .query(&[FILTER])
        .gives("Explanation"),
    op("GET /v1/types/{type}/trace", "trace", "Tell what became of some events")
        .query(&[
            ("where?", "string", "A filter that picks the events"),
            ("since?", "string", "How far back to search"),
            ("subscription?", "string", "Tell of this durable subscription alone"),
            ("limit?", "integer", "The most events"),
        ])
        .gives("Trace"),
    op("POST /v1/plan", "plan", "Tell which changes would give these views, subscriptions and roles, and make none")
        .takes("Wanted")
        .gives("Plan"),
    // Durable subscriptions
    op("GET /v1/subscriptions", "listSubscriptions", "List durable subscriptions")
        .gives("subscriptions=[Subscription]"),
    op("GET /v1/subscriptions/{name}", "getSubscription", "Show a durable subscription").gives("Subscription"),
    op("PUT /v1/subscriptions/{name}", "putSubscription", "Make or change a durable subscription")
        .takes("SubscriptionDefinition")
        .creates("Subscription"),
    op("DELETE /v1/subscriptions/{name}", "deleteSubscription", "Remove a durable subscription and its dead letters"),
    op("POST /v1/subscriptions/{name}/pull", "pull", "Take messages to work on").takes("Pull").gives("Pulled"),
    op("POST /v1/subscriptions/{name}/ack", "ack", "Say that messages are done with")
        .takes("acks=[string]")
        .gives("Settled"),
    op("POST /v1/subscriptions/{name}/extend", "extend", "Ask for more time").takes("Extend").gives("Settled"),
    op("POST /v1/subscriptions/{name}/nack", "nack", "Say that attempts have failed").takes("Nack").gives("Settled"),
    op("POST /v1/subscriptions/{name}/release", "release", "Give messages back untried")
        .takes("acks=[string]")
        .gives("Settled"),
    op("POST /v1/subscriptions/{name}/seek", "seek", "Forget what is pending, and go on from a time or a cursor")
        .takes("to=string")
        .gives("Subscription"),
    op("POST /v1/subscriptions/{name}/pause", "pause", "Stop handing out messages").gives("Subscription"),
    op("POST /v1/subscriptions/{name}/resume", "resume", "Hand out messages again").gives("Subscription"),
    op("GET /v1/subscriptions/{name}/dead-letters", "listDeadLetters", "List dead letters, oldest first")
        .query(&[AFTER, LIMIT, NUMBERS])
        .gives("DeadLetters"),
    op("POST /v1/subscriptions/{name}/redrive", "redrive", "Make dead letters pending again")
        .takes("Choice")
        .gives("count=integer"),
    op("POST /v1/subscriptions/{name}/discard", "discard", "Remove dead letters")
        .takes("Choice")
        .gives("count=integer"),
    // Sources and their metadata
    op("GET /v1/sources", "listSources", "List the sources").gives("sources=[Source]"),
    op("GET /v1/sources/{name}", "getSource", "Show a source").gives("Source"),
    op("PUT /v1/sources/{name}", "putSource", "Define a source that is read from RabbitMQ or over HTTP")
        .takes("SourceDefinition")
        .creates("Source"),
    op("DELETE /v1/sources/{name}", "deleteSource", "Stop pulling a source"),
    op("GET /v1/sources/{name}/dead-letters", "listSourceDeadLetters", "List the messages that did not fit")
        .query(&[AFTER, LIMIT])
        .gives("SourceDeadLetters"),
    op("POST /v1/sources/{name}/redrive", "redriveSource", "Try those messages again")
        .takes("Choice")
        .gives("Redriven"),
    op("POST /v1/sources/{name}/discard", "discardFromSource", "Remove those messages")
        .takes("Choice")
        .gives("count=integer"),
    op("GET /v1/sources/{name}/metadata", "getMetadata", "Show a source's metadata").serves(TURTLE),
    op("PUT /v1/sources/{name}/metadata", "putMetadata", "Replace a source's metadata")
        .reads(TURTLE)
        .creates("Metadata"),
    op("DELETE /v1/sources/{name}/metadata", "deleteMetadata", "Remove a source's metadata"),
    op("GET /v1/sparql", "querySparql", "Query metadata")
        .query(&[("query", "string", "SPARQL 1.1")])
        .serves(SPARQL_ANSWERS),
    op("POST /v1/sparql", "postSparql", "Query or update metadata")
        .reads(&[
            ("application/sparql-query", "string"),
            ("application/sparql-update", "string"),
            ("application/x-www-form-urlencoded", "query=string"),
        ])
        .serves(SPARQL_ANSWERS)
        .statuses(&[200, 204]),
    // Views, queries, documents and republishers
    op("GET /v1/views", "listViews", "List the views").gives("views=[View]"),
    op("GET /v1/views/{name}", "getView", "Show a view").gives("View"),
    op("PUT /v1/views/{name}", "putView", "Make or change a view").takes("ViewDefinition").creates("View"),
    op("DELETE /v1/views/{name}", "deleteView", "Remove a view"),
    op("POST /v1/query", "query", "Stream a query's result rows; the last line says whether the answer is whole")
        .takes("Query")
        .serves(&[("application/x-ndjson", "QueryLine")]),
    op("GET /v1/documents", "listDocuments", "List the active documents").gives("documents=[Document]"),
    op("GET /v1/documents/{name}", "getDocument", "Show an active document").gives("Document"),
    op("PUT /v1/documents/{name}", "putDocument", "Make or change an active document")
        .takes("DocumentDefinition")
        .creates("Document"),
    op("DELETE /v1/documents/{name}", "deleteDocument", "Remove an active document"),
    op("GET /v1/documents/{name}/instances/{*key}", "getInstance", "Show one key's instance").gives("Instance"),
    op("GET /v1/republishers", "listRepublishers", "List the republishers").gives("republishers=[Republisher]"),
    op("GET /v1/republishers/{name}", "getRepublisher", "Show a republisher and its plan").gives("Republisher"),
    op("PUT /v1/republishers/{name}", "putRepublisher", "Make or change a republisher")
        .takes("RepublisherDefinition")
        .creates("Republisher"),
    op("DELETE /v1/republishers/{name}", "deleteRepublisher", "Remove a republisher"),
    // Access
    op("GET /v1/whoami", "whoami", "Tell what the broker makes of this token").gives("Identity"),
    op("GET /v1/roles", "listRoles", "List the roles").gives("roles=[Role]"),
    op("GET /v1/roles/{name}", "getRole", "Show a role").gives("Role"),
    op("PUT /v1/roles/{name}", "putRole", "Make or replace a role").takes("Role").creates("Role"),
    op("DELETE /v1/roles/{name}", "deleteRole", "Remove a role"),
    // The console
    op("GET /", "getConsole", "Serve the console").serves(&[("text/html", "string")]),
    op("GET /console/{*file}", "getConsoleFile", "Serve a file of the console").serves(&[("*/*", "binary")]),
    op("GET /v1/console/overview", "getOverview", "Give the console's figures").gives("Overview"),
    op("POST /v1/console/rules", "editRules", "Read or edit a database's rules, as a login that the request gives")
        .takes("RuleEditing")
        .gives("object"),
    op("POST /v1/types/{type}/check", "checkFilter", "Check a filter against a type")
        .takes("filter=string")
        .gives("object"),
];
