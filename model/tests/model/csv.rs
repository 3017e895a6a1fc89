//! Events in CSV, as people and spreadsheets save it.

use tidings_model::input::Format;

use crate::{assert_refused, event_type, read, utf16};

const STOCK: &str = "productId text, unitsInStock int, note text";

#[test]
fn untidy_files_read_like_a_clean_one() {
    let clean = "productId,unitsInStock,note\nNÉS206,342,\"a, b\"\nX1,7,\n";
    let expected = [
        r#"{"productId":"NÉS206","unitsInStock":342,"note":"a, b"}"#,
        r#"{"productId":"X1","unitsInStock":7,"note":null}"#,
    ];
    let untidy = [
        clean,
        "\"productId\",\"unitsInStock\",\"note\"\n\"NÉS206\",\"342\",\"a, b\"\n\"X1\",\"7\",\"\"\n",
        "\u{feff}productId;unitsInStock;note\r\nNÉS206;342;a, b\r\nX1;7;",
        "productId\tunitsInStock\tnote\rNÉS206\t342\ta, b\rX1\t7\t\r",
        "sep=|\nNOTE|Product ID|units_in_stock\na, b|NÉS206|342\n|X1|7\n",
        "Stock, January,,\n\n,,,\nproductId,unitsInStock,note,,\nNÉS206,342,\"a, b\",,\n,,,,\n\nX1,7,,,\n \n",
        "productId, unitsInStock, note\nNÉS206, 342, \"a, b\"\nX1, 7, \n",
        "productId,unitsInStock,note\nNÉS206,342,\"a, b\"\nproductId,unitsInStock,note\nX1,7.0,\n",
    ];
    for input in untidy.map(Vec::from).into_iter().chain([utf16(clean)]) {
        assert_eq!(Format::guess(&input), Format::Csv);
        assert_eq!(read(&event_type(STOCK), Format::Csv, &input).unwrap(), expected, "{}", input.escape_ascii());
    }
}

#[test]
fn an_empty_cell_is_null_and_a_quoted_one_is_empty_text() {
    let t = event_type("a text, b text, c int, d text[], e jsonb");
    let read =
        read(&t, Format::Csv, "a,b,c,d,e\n,\"\",\"\",\"{x,\"\"y z\"\",NULL}\",\"{\"\"k\"\":\n1}\"\n NULL,,NULL,[],\n");
    let first = r#"{"a":null,"b":"","c":null,"d":["x","y z",null],"e":{"k": 1}}"#;
    assert_eq!(read.unwrap(), [first, r#"{"a":" NULL","b":null,"c":null,"d":[],"e":null}"#]);
    assert_eq!(crate::read(&event_type("a text"), Format::Csv, "a\n\"\"\n").unwrap(), [r#"{"a":""}"#]);
}

#[test]
fn local_spellings_are_read_when_they_have_one_meaning() {
    let cell = |type_name: &str, cell: &str| {
        read(&event_type(&format!("v {type_name}, w int")), Format::Csv, format!("v;w\n{cell};\n"))
    };
    for (type_name, text, expected) in [
        ("numeric", "12,5", "12.5"),
        ("numeric", "0,125", "0.125"),
        ("numeric", "−1.234,50", "-1234.50"),
        ("numeric", "1,234,567.8", "1234567.8"),
        ("int", "1 234", "1234"),
        ("int", "12,34,567", "1234567"),
        ("date", "14.01.2005", "\"2005-01-14\""),
        ("date", "1/14/2005", "\"2005-01-14\""),
        ("date", "Feb 1, 2005", "\"2005-02-01\""),
        ("timestamp", "01-Feb-2005 1:02 PM", "\"2005-02-01T13:02:00\""),
    ] {
        assert_eq!(cell(type_name, text).unwrap(), [format!("{{\"v\":{expected},\"w\":null}}")]);
    }
    for (type_name, text, expected) in [
        ("numeric", "1,234", "is ambiguous; write 1234 or 1.2340"),
        ("numeric", "1.234", "is ambiguous"),
        ("int", "1.000", "is ambiguous"),
        ("numeric", "1,2,3", "is not a number"),
        ("numeric", "$5", "is not a number"),
        ("bigint", "1.23457E+15", "is not a whole number"),
        ("date", "01/02/2024", "is ambiguous; write 2024-01-02 or 2024-02-01"),
        ("date", "14/01/05", "year of four digits"),
    ] {
        assert_refused(cell(type_name, text), expected);
    }
}

#[test]
fn rows_that_could_be_misread_are_refused() {
    for (input, expected) in [
        (
            &b"productId,unitsInStok\nA,1\n"[..],
            "line 1: type T has no attribute \"unitsInStok\"; did you mean unitsInStock?",
        ),
        (b"A,1,x\nB,2,y\n", "must be a header"),
        (b"A,1,x\nproductId,unitsInStock,note\n", "comes before the header"),
        (b"productId,unitsInStock\nTotal,1\nB,2\nTotal,3\n\n", "row 3 (line 4): the last row looks like totals"),
        (b"note,Note\n", "given twice"),
        (b"productId,note\nA,x\nB,x,y\n", "row 2 (line 3): \"y\" is in column 3"),
        (b"productId,note\nA\n", "ends before the column \"note\""),
        (b"productId,note\nA,\"x\nB,y\n", "row 1 (line 2): the quote before"),
        (b"productId,note\nA,\"x\nB,\"y\"\n", "follows a closing quote"),
        (b"productId,note\nA,x\nB,caf\xe9\n", "(line 3): the text is not valid UTF-8"),
        (b"PK\x03\x04", "save the sheet as CSV"),
    ] {
        assert_refused(read(&event_type(STOCK), Format::Csv, input), expected);
    }
}

#[test]
fn an_endless_cell_is_refused_in_bounded_memory() {
    use std::io::{BufReader, Read, repeat};
    let endless = BufReader::new(b"note\n\"".chain(repeat(b'x')));
    let outcome = tidings_model::input::read_events(&event_type(STOCK), Format::Csv, endless, |_| Ok(()));
    assert_refused::<()>(outcome.map_err(|error: tidings_model::input::InputError| error), "longer than 32 MiB");
}
