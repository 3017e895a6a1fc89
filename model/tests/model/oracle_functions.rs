//! Functions of text, patterns, times, arrays and JSON are called with edge values, here and in PostgreSQL. The printed
//! results are compared, which shows a wrong microsecond or space that the truth of a condition would mostly hide.

use fastrand::Rng;
use tidings_model::filter::{Filter, Row};
use tidings_pg_scratch::Builder;

use crate::{event, event_type};

/// Each line is a kind and, after `=`, what may stand for it, separated by `¦`. `‹kind›` is replaced in turn. A form that
/// starts with `†` is for PostgreSQL 18 and later, which filters follow where versions differ.
const GRAMMAR: &str = include_str!("oracle_functions.txt");

const EVALUATE: &str = "CREATE FUNCTION evaluate(expression text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE result text;
    BEGIN
        EXECUTE 'SELECT (' || expression || ')::text' INTO result;
        RETURN json_build_array(result);
    EXCEPTION WHEN OTHERS THEN RETURN 'null';
    END $$;";

struct Generator {
    rng: Rng,
    forms: Vec<(&'static str, Vec<&'static str>)>,
}

impl Generator {
    fn new(rng: Rng, newest: bool) -> Self {
        let lines = GRAMMAR.lines().filter_map(|line| line.split_once(" = "));
        let usable = |form: &'static str| form.strip_prefix('†').map_or(Some(form), |form| newest.then_some(form));
        let forms = lines.map(|(kind, forms)| (kind, forms.split('¦').filter_map(usable).collect()));
        Self { rng, forms: forms.collect() }
    }

    fn expand(&mut self, kind: &str) -> String {
        let forms = self.forms.iter().filter(|(name, _)| *name == kind).flat_map(|(_, forms)| forms);
        let form = *self.rng.choice(forms.collect::<Vec<_>>()).unwrap_or_else(|| panic!("no form for {kind}"));
        let pieces = form.split(['‹', '›']).enumerate();
        pieces.map(|(place, piece)| if place % 2 == 1 { self.expand(piece) } else { piece.into() }).collect()
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn holds(filter: &str) -> Result<bool, String> {
    let any = event_type("a int");
    let bound = Filter::parse(filter).and_then(|filter| filter.bind(&any)).map_err(|error| error.to_string())?;
    bound.matches(&Row::new(event(&any, r#"{"a":1}"#))).map_err(|error| error.to_string())
}

#[test]
fn functions_give_the_values_that_postgresql_gives() {
    let server = Builder::new().start().unwrap();
    server.sql("postgres", "CREATE DATABASE unicode TEMPLATE template0 LC_CTYPE 'C.UTF-8'").unwrap();
    let version: u32 = server.sql("unicode", "SHOW server_version_num").unwrap().trim().parse().unwrap();

    let mut generator = Generator::new(super::oracle_rng(), version >= 180_000);
    let count = super::setting("TIDINGS_TEST_FILTERS").unwrap_or(4000) as usize;
    let expressions: Vec<String> = (0..count).map(|_| generator.expand("any")).collect();
    let calls: String = expressions.iter().map(|text| format!("SELECT evaluate({});\n", quoted(text))).collect();
    let answers = server.sql("unicode", &format!("{EVALUATE}\n{calls}")).unwrap();
    let answers = answers.lines().filter(|line| !line.is_empty());
    let answers: Vec<Option<[Option<String>; 1]>> = answers.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(answers.len(), count);
    assert!(answers.iter().flatten().count() > count * 2 / 3, "most expressions should have a value");

    let mut wrong = Vec::new();
    for (expression, answer) in expressions.iter().zip(answers) {
        let outcome = holds(&match &answer {
            Some([Some(text)]) => format!("({expression})::text = {}", quoted(text)),
            _ => format!("({expression})::text IS NULL"),
        });
        if outcome.as_ref().ok() != answer.is_some().then_some(&true) {
            wrong.push(format!("{expression}\n    PostgreSQL: {answer:?}; the same here: {outcome:?}"));
        }
    }
    wrong.sort_by_key(String::len);
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong[..wrong.len().min(40)].join("\n"));
}

#[test]
fn functions_work_up_to_their_limits_and_name_the_limit_past_them() {
    let patterns = |pattern: &str, count| vec![format!("a::text !~ '{pattern}'"); count].join(" AND ");
    assert_eq!(holds(&patterns("^order-[0-9]+\\.(csv|json)$", 1000)), Ok(true));
    assert_eq!(holds("length(repeat('ab', 1000000 * a)) = 2000000"), Ok(true));
    let nested = format!("'{}{}'::jsonb IS NULL", "[".repeat(5000), "]".repeat(5000));
    for (filter, limit) in [
        (patterns(r"\w{200}", 10).as_str(), "8 MiB"),
        (r"'a' ~ ('\w{200}' || a)", "too large"),
        ("repeat('ab', 2147483647) = ''", "4 MiB"),
        ("lpad('', 2147483647, 'é') = ''", "4 MiB"),
        ("replace(repeat('a', 100000), 'a', repeat('b', 100000)) = ''", "4 MiB"),
        (&nested, "200 deep"),
        ("('[' || repeat('0,', 5000) || '1]')::jsonb @> ('[' || repeat('1,', 5000) || '1]')::jsonb", "steps"),
    ] {
        crate::assert_refused(holds(filter), limit);
    }
}
