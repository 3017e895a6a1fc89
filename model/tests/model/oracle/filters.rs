//! Generated filters select the same rows in Tidings as in PostgreSQL, generated expressions of every type have the same
//! printed values, and both fail for the same rows. `TIDINGS_TEST_FILTERS` sets how many of each are tried.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tidings_model::{
    EventType,
    filter::{Filter, Row},
};
use tokio_postgres::Client;

use super::{
    generator::{Generator, Node, quoted},
    grammar::TYPES,
};
use crate::event;

const ROWS: usize = 24;

/// Gives the text of an expression for each row, with `!` before an error and `=` before a value. It fails if
/// PostgreSQL refuses the expression whatever the rows.
const OUTCOMES: &str = "
    CREATE FUNCTION outcomes(expression text) RETURNS text[] LANGUAGE plpgsql AS $$
    DECLARE
        query text := format('SELECT ''='' || (%s)::text FROM sample', expression);
        outcomes text[];
        outcome text;
    BEGIN
        EXECUTE format('SELECT ARRAY(%s ORDER BY id)', query) INTO outcomes;
        RETURN outcomes;
    EXCEPTION WHEN OTHERS THEN
        EXECUTE query || ' WHERE id < 0';
        FOR n IN 0..(SELECT max(id) FROM sample) LOOP
            BEGIN
                EXECUTE query || ' WHERE id = $1' INTO outcome USING n;
            EXCEPTION WHEN OTHERS THEN
                outcome := '!' || SQLERRM;
            END;
            outcomes := array_append(outcomes, outcome);
        END LOOP;
        RETURN outcomes;
    END $$";

/// A printed value or NULL, or else an error.
type Outcome = Result<Option<String>, String>;

#[tokio::test]
async fn generated_filters_and_expressions_mean_what_they_mean_in_postgresql() {
    let ((_server, client), mut generator) = (super::connect().await, Generator::new(super::oracle_rng()));
    let mut oracle = Oracle::new(client, &mut generator.rng).await;
    let count = crate::setting("TIDINGS_TEST_FILTERS").unwrap_or(2000) as usize;
    let mut untried = BTreeSet::new();
    for production in 0..generator.productions.len() {
        untried.insert(generator.productions[production].1.clone());
        for _ in 0..50 {
            let node = generator.expand(production, None, 1);
            if oracle.compare(&node, false, false).await {
                untried.remove(&node.template);
                break;
            }
        }
    }
    for n in 0..count {
        generator.bare = n % 4 == 0;
        let filter = generator.expression("boolean", 3);
        oracle.compare(&filter, true, generator.bare).await;
        let production = generator.rng.usize(..generator.productions.len());
        oracle.compare(&generator.expand(production, None, 1 + n as u32 % 3), false, generator.bare).await;
    }

    let Oracle { mut differences, unsupported, agreed, unexplained, .. } = oracle;
    eprintln!("{agreed} pairs agree, {unexplained} hang on the order of evaluation, refused: {unsupported:#?}");
    differences.sort_by_key(String::len);
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(40)].join("\n")
    );
    assert_eq!(
        Vec::from_iter(untried),
        ["i < s < big", "i%-2 = 1"],
        "only those that are wrong may never give a value"
    );
    assert!(
        unsupported.values().sum::<usize>() < count / 25 && agreed > count * ROWS * 3 / 2 && unexplained < agreed / 200
    );
}

struct Oracle {
    client: Client,
    /// The major version of the server.
    version: i32,
    /// Only recent minor releases get `right` of the least integer right.
    right_overflows: bool,
    event_type: EventType,
    /// The JSON of each row, without its closing brace.
    data: Vec<String>,
    differences: Vec<String>,
    /// How often each refusal of what PostgreSQL accepts was given.
    unsupported: BTreeMap<String, usize>,
    agreed: usize,
    /// Pairs for which PostgreSQL met an error among terms inside a value, and Tidings a term that decides them.
    unexplained: usize,
}

impl Oracle {
    async fn new(client: Client, rng: &mut fastrand::Rng) -> Self {
        let own_types = [("quantity", "qty", "1¦2¦10", "int"), ("mood", "mood", "ok¦sad¦glad", "enum")];
        let columns = || TYPES.iter().map(|&(of, name, values, _)| (of, name, values, "")).chain(own_types);
        // Every value is in some row, so that every production can give a value.
        let shuffled = |(_, _, values, _): (_, _, &str, _)| {
            let cycle = values.split('¦').map(quoted).cycle().take(ROWS - ROWS / 6);
            let mut cells: Vec<String> = cycle.chain(vec!["NULL".into(); ROWS / 6]).collect();
            rng.shuffle(&mut cells);
            cells
        };
        let table: Vec<_> = columns().map(shuffled).collect();
        let row =
            |id: usize| format!("({id}, {})", table.iter().map(|cells| &*cells[id]).collect::<Vec<_>>().join(", "));
        let script = format!(
            "CREATE DOMAIN quantity AS int; CREATE TYPE mood AS ENUM ('ok', 'sad', 'glad');
             CREATE TABLE sample (id int, {}); INSERT INTO sample VALUES {}; {OUTCOMES}",
            columns().map(|(of, name, ..)| format!("{name} {of}")).collect::<Vec<_>>().join(", "),
            (0..ROWS).map(row).collect::<Vec<_>>().join(", ")
        );
        client.batch_execute(&script).await.unwrap();
        let data = client.query("SELECT left(to_json(x.*)::text, -1) FROM sample x ORDER BY id", &[]).await.unwrap();
        let attributes = [("int", "id", "", "")].into_iter().chain(columns()).chain([("text", "theirs", "", "")]);
        let attributes = attributes
            .map(|(of, name, _, base)| json!({"name": name, "type": of, "base": (!base.is_empty()).then_some(base)}));
        let event_type =
            serde_json::from_value(json!({"name": "Sample", "attributes": Vec::from_iter(attributes)})).unwrap();
        let data = data.iter().map(|row| row.get(0)).collect();
        let right_overflows = client.query_one("SELECT right('a', -2147483648) = 'a'", &[]).await.unwrap().get(0);
        let version =
            client.query_one("SELECT current_setting('server_version_num')::int / 10000", &[]).await.unwrap().get(0);
        Self {
            client,
            version,
            right_overflows,
            event_type,
            data,
            differences: Vec::new(),
            unsupported: BTreeMap::new(),
            agreed: 0,
            unexplained: 0,
        }
    }

    /// Says whether both sides gave the same value, other than NULL, for some row.
    async fn compare(&mut self, node: &Node, is_filter: bool, bare: bool) -> bool {
        let (text, their_text) = match is_filter {
            true => (node.text.clone(), format!("NOT NOT ({})", node.text)),
            false => (format!("({})::text IS NOT DISTINCT FROM theirs", node.text), node.text.clone()),
        };
        let ours = Filter::parse(&text)
            .and_then(|filter| filter.check(&self.event_type).and_then(|()| filter.bind(&self.event_type)));
        let (filter, theirs) = match (ours, self.outcomes(&their_text).await) {
            (Ok(filter), Ok(theirs)) => (filter, theirs),
            (Err(_), Err(_)) => return false,
            (Ok(_), Err(refusal)) if (0..ROWS).any(|id| self.changed_since(node, id, Some(&refusal))) => return false,
            (Ok(_), Err(refusal)) => return self.differ(node, format!("only PostgreSQL refuses it: {refusal}")),
            (Err(refusal), Ok(_)) if refusal.to_string().contains("not supported") => {
                *self.unsupported.entry(refusal.to_string().lines().next().unwrap().into()).or_default() += 1;
                return false;
            }
            (Err(_), Ok(_)) if self.changed_since(node, 0, None) => return false,
            (Err(_), Ok(_)) if self.has_a_part_that_always_fails(node).await => return false,
            (Err(refusal), Ok(_)) => return self.differ(node, format!("only Tidings refuses it: {refusal}")),
        };
        let mut gave_a_value = false;
        for (id, theirs) in theirs.iter().enumerate() {
            let data = format!("{},\"theirs\":{}}}", self.data[id], json!(theirs.as_ref().ok()));
            let ours = filter.matches(&Row::new(event(&self.event_type, &data)));
            let expected = theirs.as_ref().ok().map(|value| !is_filter || value.as_deref() == Some("true"));
            if ours.as_ref().ok() == expected.as_ref() {
                gave_a_value |= matches!(theirs, Ok(Some(_)));
            } else if let (Ok(selected), None) = (&ours, expected)
                && is_filter
                && !bare
                && let Some(expected) = self.is(true, node, id).await
                && expected == *selected
            {
                // The terms that PostgreSQL can evaluate decide the whole.
            } else if self.changed_since(node, id, theirs.as_ref().err()) {
                continue;
            } else if ours.as_ref().is_err_and(|error| is_listed_difference(&error.to_string()))
                || ours.is_ok()
                    && expected.is_none()
                    && (hangs_on_order(node, is_filter && !bare) || self.has_a_cast_that_gives_null(node))
            {
                self.unexplained += 1;
                continue;
            } else {
                return self.differ(node, format!("row {id}: ours {ours:?}, PostgreSQL's {theirs:?}"));
            }
            self.agreed += 1;
        }
        gave_a_value
    }

    /// Whether a condition is `wanted` for a row, worked out from PostgreSQL's values of its terms. `None` if that
    /// hangs on an error.
    async fn is(&self, wanted: bool, node: &Node, id: usize) -> Option<bool> {
        let limit = |operator, bound: usize| Node {
            text: format!("({}) {operator} ({})", node.parts[0].text, node.parts[bound].text),
            ..Node::default()
        };
        let (terms, one_suffices) = match node.template.as_str() {
            NOT => return Box::pin(self.is(!wanted, &node.parts[0], id)).await,
            AND => (node.parts.clone(), !wanted),
            OR => (node.parts.clone(), wanted),
            BETWEEN => (vec![limit(">=", 1), limit("<=", 2)], !wanted),
            _ => return Some(self.outcomes(&node.text).await.ok()?.swap_remove(id).ok()? == Some(wanted.to_string())),
        };
        let mut outcome = Some(!one_suffices);
        for term in &terms {
            match Box::pin(self.is(wanted, term, id)).await {
                Some(truth) if truth == one_suffices => return Some(truth),
                other => outcome = outcome.and(other),
            }
        }
        outcome
    }

    /// Whether a row meets something that the server's version does otherwise than the latest, which Tidings follows: a
    /// JSON `null` that is cast, an interval that is infinite or overflows, or `right` of the least integer.
    fn changed_since(&self, node: &Node, id: usize, their_error: Option<&String>) -> bool {
        let data = format!("{},\"theirs\":null}}", self.data[id]);
        let is_not_finite = |part: &&Node| {
            let text = format!("({}) IN (INTERVAL 'infinity', INTERVAL '-infinity')", part.text);
            let filter = Filter::parse(&text)
                .and_then(|filter| filter.bind(&self.event_type))
                .map_err(|error| error.to_string());
            let row = Row::new(event(&self.event_type, &data));
            let outcome = filter.and_then(|filter| filter.matches(&row).map_err(|error| error.to_string()));
            outcome.unwrap_or_else(|error| error.contains("interval out of range"))
        };
        let says = |words| their_error.is_some_and(|error| error.contains(words));
        let has_least_integer = [&node.text, &data].iter().any(|text| text.contains("-2147483648"));
        (self.version < 18 && says("cannot cast jsonb null"))
            || (self.right_overflows && node.text.contains("right(") && has_least_integer)
            || (self.version < 17 && (says("subtract infinite timestamps") || node.all().iter().any(is_not_finite)))
    }

    /// Beside a constant NULL the other operand is not evaluated. PostgreSQL does not see a constant in text that is cast.
    fn has_a_cast_that_gives_null(&self, node: &Node) -> bool {
        let bound = |text: &str| Filter::parse(text).and_then(|filter| filter.bind(&self.event_type)).ok();
        let is_null = |part: &&Node| bound(&format!("({}) IS NULL", part.text)) == bound("true");
        node.all().iter().filter(|part| part.text.contains("::text")).any(is_null)
    }

    /// Tidings refuses a constant that fails, where PostgreSQL may wait for a row that reaches it.
    async fn has_a_part_that_always_fails(&self, node: &Node) -> bool {
        // A date that is too late for a timestamp fails in a cast that is not written.
        let cast = |part: &&Node| (part.text == "'5874897-12-31'::date").then(|| format!("{}::timestamptz", part.text));
        for text in node.all().iter().map(|part| cast(part).unwrap_or_else(|| part.text.clone())) {
            let always_fails = |rows: Vec<Outcome>| {
                rows.iter().all(|row| !matches!(row, Ok(Some(_)))) && rows.iter().any(Result::is_err)
            };
            // By itself, PostgreSQL may refuse the part at once.
            if self.outcomes(&text).await.map_or_else(|refusal| refusal.contains("cannot cast jsonb"), always_fails) {
                return true;
            }
        }
        false
    }

    async fn outcomes(&self, expression: &str) -> Result<Vec<Outcome>, String> {
        let row = self.client.query_one("SELECT outcomes($1)", &[&expression]).await;
        let row = row.map_err(|error| error.as_db_error().expect("the server is gone").message().to_owned())?;
        let outcome = |text: Option<String>| match text {
            Some(error) if error.starts_with('!') => Err(error),
            value => Ok(value.map(|value| value[1..].to_owned())),
        };
        Ok(row.get::<_, Vec<Option<String>>>(0).into_iter().map(outcome).collect())
    }

    fn differ(&mut self, node: &Node, how: String) -> bool {
        self.differences.push(format!("{}\n    {how}", node.text));
        false
    }
}

const NOT: &str = "NOT «boolean»";
const AND: &str = "«boolean» AND «boolean»";
const OR: &str = "«boolean» OR «boolean»";
const BETWEEN: &str = "«T» BETWEEN «~T» AND «~T»";

/// Whether there are terms whose order PostgreSQL chooses, other than those at the top that [`Oracle::is`] has tried.
fn hangs_on_order(node: &Node, at_top: bool) -> bool {
    let is_tried = at_top && [NOT, AND, OR, BETWEEN].contains(&node.template.as_str());
    (!is_tried && [" AND ", " OR ", "IN (", "«quantifier»"].iter().any(|word| node.template.contains(word)))
        || node.parts.iter().any(|part| hangs_on_order(part, is_tried && node.template != BETWEEN))
}

/// Patterns that come from a row, and that the reference says are errors here though not always in PostgreSQL.
fn is_listed_difference(error: &str) -> bool {
    error.contains("cannot end with its escape character") || error.contains("an escape outside Unicode")
}
