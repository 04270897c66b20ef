//! Parses DynamoDB's expression syntax, over field names and with literals.

use leadkey_store::{Comparison, Number, Segment};

use crate::problem::{Checked, Issue};

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone)]
pub enum Node {
    Text(String),
    Number(Number),
    Bool(bool),
    List(Vec<Node>),
    Reference(Root, Vec<Segment>),
    /// A path in the item that has operands in brackets. Each comes with its position, where the path has its text.
    Subscripted(Vec<Segment>, Vec<(usize, Node)>),
    Call(String, Vec<Node>),
    Sum {
        subtracts: bool,
        left: Box<Node>,
        right: Box<Node>,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Root {
    Item,
    Request,
    /// `$name`
    Variable(String),
    /// `@name`
    Step(String),
}

#[derive(Debug)]
pub enum Test {
    Compare(Node, Comparison, Node),
    In(Node, Vec<Node>),
    Call(String, Vec<Node>),
    And(Vec<Test>),
    Or(Vec<Test>),
    Not(Box<Test>),
}

#[derive(Debug)]
pub enum Change {
    Set(Node, Node),
    Remove(Node),
    Add(Node, Node),
    Delete(Node, Node),
}

pub fn test(source: &str) -> Checked<Test> {
    Parser::whole(source, Parser::or)
}

pub fn changes(source: &str) -> Checked<Vec<Change>> {
    Parser::whole(source, Parser::changes)
}

/// A dotted path, as in `for_each`.
pub fn path(source: &str) -> Checked<Vec<Segment>> {
    Parser::whole(source.strip_prefix(':').unwrap_or(source), Parser::named_path)
}

/// A field of the request, as in `from`. One with no sigil is the request's.
pub fn reference(source: &str) -> Checked<Node> {
    Ok(match Parser::whole(source, Parser::value)? {
        Node::Reference(Root::Item, path) => Node::Reference(Root::Request, path),
        node => node,
    })
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn whole<T>(source: &'a str, rule: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        if source.len() > MAX_BYTES {
            return Err(Issue::new(
                format!("the expression is longer than {MAX_BYTES} bytes"),
                "that is DynamoDB's limit too",
            ));
        }
        let mut parser = Self { rest: source, depth: 0 };
        let parsed = rule(&mut parser)?;
        if parser.rest.trim().is_empty() { Ok(parsed) } else { Err(parser.expected("the end of the expression")) }
    }

    fn expected(&self, wanted: &str) -> Issue {
        let found = match self.rest.trim() {
            "" => "the end".to_owned(),
            rest => format!("`{rest:.30}`"),
        };
        let hint = "expressions use DynamoDB's syntax, such as `stock >= :quantity AND status = 'OPEN'` or `SET stock = stock - 1`";
        Issue::new(format!("expected {wanted}, found {found}"), hint)
    }

    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Issue::new(format!("the expression nests more than {MAX_DEPTH} deep"), "flatten it"));
        }
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Checked<()> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn peek_word(&self) -> &'a str {
        let rest = self.rest.trim_start();
        &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len())]
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.peek_word().eq_ignore_ascii_case(keyword) && self.symbol(self.peek_word())
    }

    fn word(&mut self) -> Checked<&'a str> {
        let word = self.peek_word();
        if !word.is_empty() && self.symbol(word) { Ok(word) } else { Err(self.expected("a name or a value")) }
    }

    fn separated<T>(
        &mut self,
        separator: impl Fn(&mut Self) -> bool,
        rule: impl Fn(&mut Self) -> Checked<T>,
    ) -> Checked<Vec<T>> {
        let mut parsed = vec![rule(self)?];
        while separator(self) {
            parsed.push(rule(self)?);
        }
        Ok(parsed)
    }

    fn or(&mut self) -> Checked<Test> {
        let and = |parser: &mut Self| Ok(joined(parser.separated(|p| p.keyword("AND"), Self::single_test)?, Test::And));
        Ok(joined(self.separated(|parser| parser.keyword("OR"), and)?, Test::Or))
    }

    fn single_test(&mut self) -> Checked<Test> {
        if self.keyword("NOT") {
            return Ok(Test::Not(Box::new(self.nested(Self::single_test)?)));
        }
        if self.symbol("(") {
            return self.nested(Self::or).and_then(|test| self.expect(")").map(|()| test));
        }
        let left = self.sum()?;
        if self.keyword("BETWEEN") {
            let from = Test::Compare(left.clone(), Comparison::GreaterOrEqual, self.sum()?);
            if !self.keyword("AND") {
                return Err(self.expected("`AND`"));
            }
            return Ok(Test::And(vec![from, Test::Compare(left, Comparison::LessOrEqual, self.sum()?)]));
        }
        if self.keyword("IN") {
            return Ok(Test::In(left, if self.symbol("(") { self.values_until(")")? } else { vec![self.sum()?] }));
        }
        use Comparison::*;
        let comparisons = [NotEqual, LessOrEqual, GreaterOrEqual, Less, Greater, Equal];
        match (comparisons.into_iter().find(|comparison| self.symbol(comparison.symbol())), left) {
            (Some(comparison), left) => Ok(Test::Compare(left, comparison, self.sum()?)),
            (None, Node::Call(name, arguments)) => Ok(Test::Call(name, arguments)),
            (None, _) => Err(self.expected("one of =, <>, <, <=, >, >=, BETWEEN or IN")),
        }
    }

    fn changes(&mut self) -> Checked<Vec<Change>> {
        let mut changes = Vec::new();
        while changes.is_empty() || !self.rest.trim().is_empty() {
            let Some(verb) = ["SET", "REMOVE", "ADD", "DELETE"].into_iter().find(|verb| self.keyword(verb)) else {
                return Err(self.expected("SET, REMOVE, ADD or DELETE"));
            };
            let change = |parser: &mut Self| {
                let target = parser.value()?;
                Ok(match verb {
                    "SET" => Change::Set(target, parser.expect("=").and_then(|()| parser.sum())?),
                    "ADD" => Change::Add(target, parser.sum()?),
                    "DELETE" => Change::Delete(target, parser.sum()?),
                    _ => Change::Remove(target),
                })
            };
            changes.extend(self.separated(|parser| parser.symbol(","), change)?);
        }
        Ok(changes)
    }

    fn sum(&mut self) -> Checked<Node> {
        let first = self.value()?;
        self.rest_of_sum(first)
    }

    fn rest_of_sum(&mut self, left: Node) -> Checked<Node> {
        let Some(sign) = ["+", "-"].into_iter().find(|sign| self.symbol(sign)) else { return Ok(left) };
        let sum = Node::Sum { subtracts: sign == "-", left: Box::new(left), right: Box::new(self.value()?) };
        self.nested(|parser| parser.rest_of_sum(sum))
    }

    fn values_until(&mut self, close: &str) -> Checked<Vec<Node>> {
        if self.symbol(close) {
            return Ok(Vec::new());
        }
        let values = self.nested(|parser| parser.separated(|parser| parser.symbol(","), Self::sum))?;
        self.expect(close).map(|()| values)
    }

    fn value(&mut self) -> Checked<Node> {
        self.rest = self.rest.trim_start();
        if self.rest.starts_with(['\'', '"']) {
            return self.text().map(Node::Text);
        }
        if self.rest.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) {
            return self.number().map(Node::Number);
        }
        if let Some(truth) = [true, false].into_iter().find(|truth| self.keyword(&truth.to_string())) {
            return Ok(Node::Bool(truth));
        }
        Ok(match ["[", ":", "$", "@", "#"].into_iter().find(|sigil| self.symbol(sigil)) {
            Some("[") => Node::List(self.values_until("]")?),
            Some(":") => Node::Reference(Root::Request, self.named_path()?),
            Some("$") => Node::Reference(Root::Variable(self.word()?.into()), self.path(Vec::new())?),
            Some("@") => Node::Reference(Root::Step(self.word()?.into()), self.path(Vec::new())?),
            _ => match self.named_path()? {
                path if path.len() == 1 && self.symbol("(") => Node::Call(name_of(&path[0]), self.values_until(")")?),
                path => self.item_path(path)?,
            },
        })
    }

    fn item_path(&mut self, mut path: Vec<Segment>) -> Checked<Node> {
        let mut operands = Vec::new();
        while self.is_at_subscript() {
            let start = self.rest;
            self.expect("[")?;
            operands.push((path.len(), self.nested(Self::sum)?));
            self.expect("]")?;
            path.push(Segment::Name(start[..start.len() - self.rest.len()].split_whitespace().collect()));
            path = self.path(path)?;
        }
        Ok(if operands.is_empty() { Node::Reference(Root::Item, path) } else { Node::Subscripted(path, operands) })
    }

    fn is_at_subscript(&self) -> bool {
        self.rest.strip_prefix('[').is_some_and(|inside| inside.trim_start().starts_with([':', '$', '@']))
    }

    fn named_path(&mut self) -> Checked<Vec<Segment>> {
        let first = Segment::Name(self.word()?.into());
        self.path(vec![first])
    }

    fn path(&mut self, mut segments: Vec<Segment>) -> Checked<Vec<Segment>> {
        // A bracket after a space starts a list, as in `ADD tags ['new']`.
        while self.rest.starts_with(['.', '[']) && !self.is_at_subscript() {
            if self.symbol(".") {
                segments.push(Segment::Name(self.word()?.into()));
                continue;
            }
            self.expect("[")?;
            segments.push(match self.peek_word().parse() {
                Ok(index) => self.word().map(|_| Segment::Index(index))?,
                Err(_) => Segment::Name(self.text()?.into()),
            });
            self.expect("]")?;
        }
        Ok(segments)
    }

    /// A quote is written twice inside its own kind.
    fn text(&mut self) -> Checked<String> {
        let quote = ["'", "\""].into_iter().find(|quote| self.symbol(quote));
        let quote = quote.ok_or_else(|| self.expected("a list position, quoted text or a value such as `:key`"))?;
        let mut text = String::new();
        loop {
            let (piece, rest) =
                self.rest.split_once(quote).ok_or_else(|| self.expected("text with a closing quote"))?;
            text.push_str(piece);
            self.rest = rest.strip_prefix(quote).unwrap_or(rest);
            if self.rest.len() == rest.len() {
                return Ok(text);
            }
            text.push_str(quote);
        }
    }

    fn number(&mut self) -> Checked<Number> {
        let bytes = self.rest.as_bytes();
        let is_part = |at: usize| match bytes[at] {
            b'+' | b'-' => at == 0 || matches!(bytes[at - 1], b'e' | b'E'),
            byte => byte.is_ascii_alphanumeric() || byte == b'.',
        };
        let (text, rest) = self.rest.split_at((0..bytes.len()).find(|at| !is_part(*at)).unwrap_or(bytes.len()));
        self.rest = rest;
        text.parse()
            .map_err(|error| Issue::new(format!("`{text}` {error}"), "numbers are decimal, with up to 38 digits"))
    }
}

fn joined(mut tests: Vec<Test>, join: fn(Vec<Test>) -> Test) -> Test {
    if tests.len() == 1 { tests.remove(0) } else { join(tests) }
}

pub fn name_of(segment: &Segment) -> String {
    match segment {
        Segment::Name(name) => name.to_string(),
        Segment::Index(index) => format!("[{index}]"),
    }
}
