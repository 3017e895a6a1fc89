//! The named shapes of requests and answers, each with its description and its members.

use super::notation::Member;

const NAME: Member = ("name", "string", "");
const TYPE: Member = ("type", "string", "A type's name");
const OWNER: Member = ("owner", "string", "The broker that runs it");
const FILTER: Member = ("filter?", "string?", "A SQL WHERE expression over the type's attributes");
const FROM: Member = ("from?", "string", "Where it starts when it is made: now, start, latest, a time or a cursor");
const ON_GAP: Member = ("on_gap?", "fail|skip", "What it does when events that it needs are gone");
const ACKS: Member = ("acks", "[string]", "The ack of each message");
const NEXT: Member = ("next", "integer?", "The after of the next page, if there is one");
const URL: Member = ("url", "string", "Answers hide its secrets");
const HEADERS: Member = ("headers?", "{string}", "Answers hide their values");
const STATE_LIMIT: Member = ("max_state_bytes?", "integer?", "It stops when its state takes more memory");
/// Such as `30s`, or a number of seconds.
const SPAN: &str = "string or number";
const MAYBE_SPAN: &str = "string or number?";

#[rustfmt::skip]
pub(super) static SCHEMAS: &[(&str, &str, &[Member])] = &[
    ("Problem", "A refusal, as RFC 9457 has it", &[
        ("status", "integer", ""), ("title?", "string", ""), ("detail", "string", "What is wrong, and what to do"),
        ("code", "invalid|unauthorized|forbidden|not_found|conflict|too_large|held|forked|unavailable|other", ""),
        ("row?", "integer", "The row of a publish that is wrong, from 1"), ("attribute?", "string", ""),
    ]),
    ("Attribute", "", &[NAME, ("type", "string", "As in CREATE TABLE"), ("base?", "string", "A domain's base type")]),
    ("TypeDefinition", "It needs attributes or a supertype", &[
        ("attributes?", "[Attribute]", ""), ("key?", "[string]", ""), ("extends?", "string?", "Its supertype"),
    ]),
    ("Type", "An advertised type", &[
        NAME, ("attributes", "[Attribute]", "With those that it inherits"), ("key", "[string]", ""),
        ("extends?", "string", ""), ("ancestors?", "[string]", "Those above its supertype"), ("subtypes", "[string]", ""),
        ("version", "string", "The definition's hash"), ("versions", "[string]", "Every one that it has had"),
        ("advertisements", "[Advertisement]", ""), ("conflicts", "[Conflict]", ""),
    ]),
    ("Advertisement", "One offer of a type", &[
        ("source", "string?", ""), ("version", "string", ""), ("where", "string?", "What its events satisfy"),
    ]),
    ("Conflict", "A version whose readers the current one would break", &[
        ("version", "string", ""), ("detail", "string", ""),
    ]),
    ("Receipt", "Where published events are on disk", &[
        ("source", "string", ""), ("incarnation", "string", ""), ("first", "integer", "The first sequence number"),
        ("count", "integer", ""), ("duplicate", "boolean", "An earlier publish with this key stored them"),
    ]),
    ("Event", "A CloudEvent", &[
        ("specversion", "string", ""), ("id", "string", "The same on every redelivery"), ("source", "string", ""), TYPE,
        ("time", "time", ""), ("incarnation", "string", ""), ("sequence", "string", "20 digits"), ("data", "object", ""),
        ("partitionkey?", "string", "If the type has a key"), ("txid?", "string", "If a database made it"),
        ("change?", "upsert|remove|reset", "In state mode"), ("cursor?", "string", "With cursors=true"),
    ]),
    ("Notice", "What a stream tells besides events", &[
        ("notice", "ready|cursor|fork|gap|unavailable|restart|error", ""), ("cursor?", "string", "Where to resume"),
        ("message?", "string", ""), ("source?", "string?", ""), ("fatal?", "boolean", "The stream ends"),
    ]),
    ("Explanation", "How a subscription would be served", &[
        TYPE, ("broker", "string", ""), ("rendezvous", "[string]", ""), ("sources", "[ChosenSource]", ""),
        ("pruned", "[PrunedSource]", ""), ("without_log", "[string]", "Sources that have no event of it yet"),
        ("overlaps?", "[[string]]", "Pairs of sources that may share a key"),
    ]),
    ("ChosenSource", "A source that is asked", &[
        ("source", "string", ""), ("home", "string", ""), ("earlier_holders", "[string]", ""),
        ("reachable", "boolean", ""), ("route", "[string]", ""), ("republishers?", "[string]", ""),
    ]),
    ("PrunedSource", "A source whose predicates contradict the filter", &[
        ("source", "string", ""), ("predicates", "[string]", ""),
    ]),
    ("SubscriptionDefinition", "", &[
        TYPE, FILTER, FROM, ("ordered?", "key|source|none", "Which events wait for an earlier one"),
        ("ack_wait?", SPAN, "How long a worker has, such as 30s"), ("max_attempts?", "integer", ""),
        ("backoff?", "string or number or [any]", "A first pause that doubles, or a list of pauses"), ON_GAP,
        ("wait?", "boolean", "Accept a type that nobody advertises yet"), ("sink?", "Sink?", ""),
    ]),
    ("Sink", "Where the broker sends events: one of these", &[("webhook?", "Webhook", ""), ("amqp?", "Exchange", "")]),
    ("Webhook", "", &[
        URL, ("secret?", "string?", "Signs requests"), HEADERS, ("timeout?", MAYBE_SPAN, ""),
        ("concurrency?", "integer?", ""),
    ]),
    ("Exchange", "", &[
        URL, ("exchange?", "string", ""), ("routing_key?", "string?", "{attribute} stands for its value"),
        ("format?", "json|xml", ""),
    ]),
    ("Subscription", "A durable subscription. Its definition is missing if its owner does not answer", &[
        NAME, OWNER, ("..?", "SubscriptionDefinition", ""), ("clashes", "[string]", "Brokers with one of this name"),
        ("state", "active|paused|stopped|unavailable", ""), ("pending", "integer", "Neither acknowledged nor dead"),
        ("pending_exact", "boolean", "False if there may be more"), ("in_flight", "integer", ""), ("dead", "integer", ""),
        ("lag_seconds", "number", "The age of its oldest pending event"), ("last_error", "string?", ""),
    ]),
    ("Pull", "", &[
        ("max?", "integer", "By default 100"), ("wait?", SPAN, "For the first"), ("numbers?", "plain|string", ""),
    ]),
    ("Pulled", "", &[("messages", "[Message]", ""), ("notices", "[Notice]", "")]),
    ("Message", "One attempt at an event", &[("ack", "string", ""), ("attempt", "integer", ""), ("event", "Event", "")]),
    ("Extend", "", &[ACKS, ("by?", SPAN, "By default the ack_wait")]),
    ("Nack", "", &[ACKS, ("delay?", SPAN, "By default the backoff"), ("reason?", "string", "")]),
    ("Settled", "", &[("count", "integer", ""), ("stale", "[string]", "The acks that had no effect")]),
    ("DeadLetters", "", &[("dead_letters", "[DeadLetter]", ""), NEXT]),
    ("DeadLetter", "An event that was given up, or a gap that was skipped", &[
        ("id", "string", ""), ("source", "string", ""), ("incarnation", "string", ""), ("sequence", "integer", ""),
        ("attempts", "integer", ""), ("reason", "string", ""), ("time", "time", ""), ("event", "Event?", ""),
    ]),
    ("Choice", "Some dead letters: give one of these", &[("ids?", "[string]", ""), ("all?", "boolean", "")]),
    ("SourceDefinition", "It needs one of amqp, http and sse", &[
        TYPE, ("amqp?", "Queue", ""), ("http?", "Poll", ""), ("sse?", "EventStream", ""),
        ("on_demand?", "boolean", "Connect only while a subscription wants it"), ("dedup_window?", SPAN, ""),
        ("max_dead_letters?", "integer", ""),
    ]),
    ("Queue", "", &[URL, ("queue", "string", ""), ("prefetch?", "integer", "")]),
    ("Poll", "", &[URL, HEADERS, ("every?", SPAN, "")]),
    ("EventStream", "", &[URL, HEADERS, ("event?", "string?", "Take only events of this name")]),
    ("Source", "A source. One that is pulled has its definition and state too", &[
        NAME, ("kind", "database|broker|view|publisher", ""), ("home", "string", ""), ("holders", "[string]", ""),
        ("available", "boolean", "Its home answered"), ("clash", "boolean", "Two brokers numbered it"),
        ("incarnation", "string", ""), ("first", "integer", ""), ("last", "integer", ""), ("last_append", "time?", ""),
        ("bytes", "integer", ""), ("connected", "boolean?", ""), ("types", "[string]", ""),
        ("..?", "SourceDefinition", ""), ("state?", "connecting|active|idle|stopped", ""), ("wanted?", "boolean?", ""),
        ("last_error?", "string?", ""), ("received?", "integer", ""), ("duplicates?", "integer", ""),
        ("dead?", "integer", ""), ("from_metadata?", "boolean", ""),
    ]),
    ("SourceDeadLetters", "", &[("dead_letters", "[SourceDeadLetter]", ""), NEXT]),
    ("SourceDeadLetter", "A message that did not fit", &[
        ("id", "string", ""), ("time", "time", ""), ("reason", "string", ""), ("message_id", "string?", ""),
        ("content_type", "string?", ""), ("bytes", "integer", ""), ("body?", "string", ""),
        ("body_base64?", "string", "If it is not UTF-8"), ("truncated", "boolean", ""),
    ]),
    ("Redriven", "", &[("count", "integer", ""), ("failed", "integer", "Those that still do not fit")]),
    ("Metadata", "", &[("source", "string", ""), ("triples", "integer", "")]),
    ("ViewDefinition", "", &[
        ("query", "string", "SELECT …"), FROM, ("lateness?", MAYBE_SPAN, "How long windows wait"), STATE_LIMIT, ON_GAP,
    ]),
    ("Progress", "How a view or a document is doing", &[
        ("state", "active|stopped|finished|unavailable", ""), ("ready", "boolean", "It has caught up"),
        ("last_error", "string?", ""), ("late", "integer", "Events too late for their windows"),
        ("state_bytes", "integer", ""), ("watermark", "time?", ""), ("lag_seconds", "number", ""),
    ]),
    ("View", "", &[NAME, OWNER, ("..?", "ViewDefinition", ""), ("..", "Progress", ""), ("bindings?", "[object]", "")]),
    ("Query", "", &[("..", "ViewDefinition", ""), ("follow?", "boolean", "Go on with changes")]),
    ("QueryLine", "A change to the answer, or a notice", &[
        ("row?", "object", ""), ("removed?", "object", ""), ("reset?", "object", ""), ("notice?", "string", ""),
    ]),
    ("DocumentDefinition", "", &[
        ("xml", "string", ""), ("pattern?", "string?", "XPath whose truth is the verdict"),
        ("select?", "string?", "XPath whose values are the matches"), ("for_each?", "string?", "A keyed type"), FROM,
        ("remember?", MAYBE_SPAN, "How long finished instances are kept"), STATE_LIMIT, ON_GAP,
    ]),
    ("Document", "It has a verdict and streams, or the counts of its instances", &[
        NAME, OWNER, ("..?", "DocumentDefinition", ""), ("..", "Progress", ""), ("..?", "Instance", ""),
        ("instances?", "object", ""),
    ]),
    ("Instance", "", &[("verdict", "true|maybe|false", ""), ("streams", "[object]", ""), ("began?", "time", "")]),
    ("RepublisherDefinition", "", &[TYPE, FILTER, ("retain?", SPAN, "By default an hour")]),
    ("Republisher", "", &[
        NAME, ("broker", "string", ""), ("..?", "RepublisherDefinition", ""), ("ready", "boolean", ""),
        ("error?", "string", ""), ("plan?", "[object]", "How it gets each source"),
    ]),
    ("Network", "", &[NAME, ("brokers", "[Broker]", ""), ("links", "[Link]", "Those of the broker that answers")]),
    ("Broker", "", &[NAME, ("url", "string", ""), ("state", "alive|suspect|down|left", "")]),
    ("Link", "", &[
        ("peer", "string", ""), ("open", "boolean", ""), ("events_sent", "integer", ""),
        ("events_received", "integer", ""),
    ]),
    ("Identity", "", &[
        ("secured", "boolean", "The broker takes tokens"), ("admin", "boolean", ""), ("subject?", "string?", ""),
        ("roles?", "[string]", ""), ("expires?", "time?", ""),
    ]),
    ("Role", "What a token with this role may do", &[
        ("name?", "string", ""), ("advertise?", "[string]", "Types"), ("publish?", "[PublishRight]", ""),
        ("subscribe?", "[SubscribeRight]", ""), ("monitor?", "boolean", "It may read the metrics"),
        ("subscriptions?", "[string]", "Others' durable subscriptions on which it may work"),
    ]),
    ("PublishRight", "", &[TYPE, ("source?", "string?", "")]),
    ("SubscribeRight", "", &[
        TYPE, ("where?", "string?", "The rows, by a filter that may call claim('name')"),
        ("attributes?", "[string]?", "By default all"),
    ]),
    ("Trace", "What became of some events", &[
        TYPE, ("where", "string?", ""), ("since", "time?", ""), ("answer", "found|never_published|inconclusive", ""),
        ("limit_reached", "boolean", ""), ("events", "[Traced]", ""), ("gaps", "[object]", "What could not be searched"),
        ("sources", "[object]", ""), ("notes", "[string]", ""),
    ]),
    ("Traced", "", &[("event", "Event", ""), ("subscriptions", "[object]", "What each did with it")]),
    ("Wanted", "", &[
        ("views?", "{ViewDefinition}", "By name"), ("subscriptions?", "{SubscriptionDefinition}", "By name"),
        ("roles?", "{Role}", "By name"), ("prune?", "boolean", "Remove what is not named"),
    ]),
    ("Plan", "", &[("steps", "[object]", "In order; none if there is a mistake"), ("mistakes", "[object]", "")]),
    ("Overview", "The whole network at one moment", &[
        ("time", "time", ""), ("network", "Network", ""), ("sources", "[Source]", ""), ("types", "[Type]", ""),
        ("subscriptions", "[Subscription]", ""), ("views", "[View]", ""), ("documents", "[Document]", ""),
        ("inputs", "{[string]}", "The types that each view and document reads"),
    ]),
    ("RuleEditing", "", &[
        ("login", "Login", ""), ("change?", "object?", ""), ("commit?", "boolean", "Otherwise it is only tried"),
    ]),
    ("Login", "", &[
        ("host", "string", ""), ("port?", "integer?", ""), ("database", "string", ""), ("user", "string", ""),
        ("password", "string", ""), ("sslmode?", "string?", ""),
    ]),
];
