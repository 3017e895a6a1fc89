//! Runs `sqlparser` within bounds. Its frames are large, and it builds and drops a chain of operators as a tree as deep
//! as the chain is long. So the tokens are counted first, and all but small filters are parsed on a stack of their own.

use sqlparser::{
    dialect::PostgreSqlDialect,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer},
};

use super::{
    lower::lower,
    syntax::{Refusal, Syntax},
};

/// Room for an `IN` list of 10,000 UUIDs.
const MAX_BYTES: usize = 512 << 10;
const MAX_TOKENS: usize = 100_000;
/// The deepest nesting of parentheses and operators.
pub(super) const MAX_DEPTH: usize = 100;
const STACK_BYTES: usize = 128 << 20;

/// A filter within these bounds is parsed on the caller's stack.
const SMALL_TOKENS: usize = 256;
const SMALL_DEPTH: usize = 8;

pub(super) fn parse(text: &str) -> Result<Syntax, Refusal> {
    let tokens = tokenize(text)?;
    if tokens.len() <= SMALL_TOKENS
        && let Ok(syntax) = parse_tokens(&tokens, SMALL_DEPTH)
    {
        return Ok(syntax);
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let parsing = thread.spawn_scoped(scope, || parse_tokens(&tokens, MAX_DEPTH));
        let parsing = parsing.map_err(|error| Refusal::whole(format!("cannot start to read the filter: {error}")))?;
        parsing.join().unwrap_or_else(|_| Err(Refusal::whole("the filter could not be read")))
    })
}

pub(super) fn too_deep() -> Refusal {
    Refusal::whole(format!("the filter is nested more than {MAX_DEPTH} deep"))
}

fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>, Refusal> {
    if text.len() > MAX_BYTES {
        return Err(Refusal::whole(format!("the filter is longer than the limit of {} KiB", MAX_BYTES >> 10)));
    }
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location().map_err(|error| {
        let span = Span::new(error.location, error.location);
        Refusal::at(span, "the filter is not valid SQL").hint(sentence(&error.message))
    })?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.is_empty() {
        return Err(Refusal::whole("the filter is empty; leave it out to get every event"));
    }
    if tokens.len() > MAX_TOKENS {
        return Err(Refusal::whole(format!("the filter has more than {MAX_TOKENS} words and symbols")));
    }
    let (mut depth, mut brackets, mut negations) = (0_usize, 0, 0);
    for TokenWithSpan { token, span } in &tokens {
        // At its own limit of depth, `sqlparser` takes a NOT for a name, and then reports something else.
        negations = if matches!(token, Token::Word(word) if word.keyword == Keyword::NOT) { negations + 1 } else { 0 };
        match token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            Token::LBracket => brackets += 1,
            Token::Word(word) if word.keyword == Keyword::SELECT => {
                return Err(Refusal::at(*span, "a subquery is not supported in a filter"));
            }
            Token::Word(word) if word.keyword == Keyword::WHERE => {
                return Err(Refusal::at(*span, "a filter is only the condition").hint("leave out WHERE"));
            }
            Token::DoubleEq => return Err(Refusal::at(*span, "there is no operator ==").hint("did you mean =?")),
            _ => {}
        }
        if depth.max(brackets).max(negations) > MAX_DEPTH {
            return Err(too_deep());
        }
    }
    Ok(tokens.into_iter().flat_map(part_from_sign).flatten().collect())
}

/// `sqlparser` reads the `>=-` of `a>=-1` as one operator. PostgreSQL reads a comparison and a sign.
fn part_from_sign(whole: TokenWithSpan) -> [Option<TokenWithSpan>; 2] {
    let Token::CustomBinaryOperator(operator) = &whole.token else { return [Some(whole), None] };
    let comparison = match operator.strip_suffix(['-', '+']) {
        Some("=") => Token::Eq,
        Some("<>" | "!=") => Token::Neq,
        Some("<") => Token::Lt,
        Some("<=") => Token::LtEq,
        Some(">") => Token::Gt,
        Some(">=") => Token::GtEq,
        _ => return [Some(whole), None],
    };
    let sign = if operator.ends_with('-') { Token::Minus } else { Token::Plus };
    let Span { start, end } = whole.span;
    let middle = Location::new(end.line, end.column - 1);
    [Some(TokenWithSpan::at(comparison, start, middle)), Some(TokenWithSpan::at(sign, middle, end))]
}

fn parse_tokens(tokens: &[TokenWithSpan], depth: usize) -> Result<Syntax, Refusal> {
    let dialect = PostgreSqlDialect {};
    let mut parser = Parser::new(&dialect).with_recursion_limit(depth).with_tokens_with_locations(tokens.to_vec());
    let expression = parser.parse_expr().map_err(|error| match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => invalid(&message, tokens),
    })?;
    let syntax = lower(&expression, tokens)?;
    match parser.peek_token_ref() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(syntax),
        extra => Err(Refusal::at(extra.span, "the filter is not valid SQL").hint("expected AND, OR or the end")),
    }
}

/// `sqlparser` gives an error's place only as the end of its message.
fn invalid(message: &str, tokens: &[TokenWithSpan]) -> Refusal {
    let located = message.rsplit_once(" at Line: ").and_then(|(cause, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        let start = Location::new(line.parse().ok()?, column.parse().ok()?);
        Some((cause, tokens.iter().find(|token| token.span.start == start)?.span))
    });
    let (cause, span) = located.unwrap_or((message, Span::empty()));
    let expected = cause.split(", found: ").next().unwrap_or(cause);
    Refusal::at(span, "the filter is not valid SQL").hint(sentence(&expected.replacen("Expected:", "expected", 1)))
}

/// A message of `sqlparser`, which may quote any amount of the filter, in the manner of the others.
fn sentence(message: &str) -> String {
    let chars = message.chars().filter(|c| !c.is_control()).take(120);
    chars.enumerate().map(|(at, c)| if at == 0 { c.to_ascii_lowercase() } else { c }).collect()
}
