//! Enough of HCL to print resources, laid out as `terraform fmt` does.

use std::fmt::{self, Display};

pub struct Block {
    header: String,
    arguments: Vec<(&'static str, String)>,
    blocks: Vec<Block>,
}

impl Block {
    pub fn new(header: impl Into<String>) -> Self {
        Self { header: header.into(), arguments: Vec::new(), blocks: Vec::new() }
    }

    /// An expression, such as a number. `None` is left out.
    pub fn set(mut self, name: &'static str, expression: Option<impl Display>) -> Self {
        self.arguments.extend(expression.map(|expression| (name, expression.to_string())));
        self
    }

    pub fn text<'a>(self, name: &'static str, text: impl Into<Option<&'a str>>) -> Self {
        self.set(name, text.into().map(quoted))
    }

    /// Those with no argument are left out.
    pub fn with(mut self, blocks: impl IntoIterator<Item = Self>) -> Self {
        self.blocks.extend(blocks.into_iter().filter(|block| !block.arguments.is_empty()));
        self
    }

    fn write(&self, out: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        writeln!(out, "{:indent$}{} {{", "", self.header)?;
        let width = self.arguments.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
        for (name, expression) in &self.arguments {
            writeln!(out, "{:indent$}  {name:width$} = {expression}", "")?;
        }
        for block in &self.blocks {
            writeln!(out)?;
            block.write(out, indent + 2)?;
        }
        writeln!(out, "{:indent$}}}", "")
    }
}

impl Display for Block {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(out, 0)
    }
}

pub fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|found| match found {
        '"' | '\\' => format!("\\{found}"),
        _ if found.is_control() => format!("\\u{:04x}", u32::from(found)),
        _ => found.into(),
    });
    format!("\"{}\"", literal(&String::from_iter(escaped)))
}

/// Text in which nothing is interpolated.
fn literal(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}
