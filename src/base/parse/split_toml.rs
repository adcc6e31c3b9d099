//! Parses a TOML file with long arrays of tables one element at a time.
//!
//! The tokens and the tree of a whole document take about 35 times the memory of its text. The lexer alone takes
//! none, so it finds the elements first. Each is then parsed by itself, and the remainder as an ordinary document.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::de::DeserializeOwned;
use toml::de::{DeValue, ValueDeserializer};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::{InputError, SourceFile, TomlFragment};
use crate::base::limits;

pub struct SplitToml<'a> {
    source: &'a SourceFile,
    /// The text with spaces in place of `elements`. The first element of each array stays, so that the parser still
    /// detects a conflicting definition.
    remainder: String,
    elements: Vec<Element<'a>>,
}

struct Element<'a> {
    array_name: &'a str,
    /// A `[[header]]` with its keys, or an inline table.
    range: Range<usize>,
}

/// The construct that the lexer is in.
#[derive(Clone, Copy)]
enum Context<'a> {
    /// Before the first header.
    Root,
    /// In `name = [ … ]` before the first header. `previous_end` is the end of the previous inline table, if only
    /// trivia and `comma_count` commas have followed it.
    InlineArray { name: &'a str, previous_end: Option<usize>, comma_count: usize },
    /// After a header.
    Table,
}

struct Splitter<'a> {
    document: SplitToml<'a>,
    array_names: &'a [&'a str],
    names_with_header: Vec<&'a str>,
    context: Context<'a>,
    depth: usize,
    /// The element that is being scanned. Its `range` starts where the remainder ends.
    open_element: Option<Element<'a>>,
    element_token_count: usize,
    remainder_token_count: usize,
}

impl<'a> SplitToml<'a> {
    /// `array_names` are the top-level arrays to split, in lower case.
    pub fn new(source: &'a SourceFile, array_names: &'a [&'a str]) -> Result<SplitToml<'a>, InputError> {
        let mut splitter = Splitter {
            document: SplitToml { source, remainder: String::new(), elements: Vec::new() },
            array_names,
            names_with_header: Vec::new(),
            context: Context::Root,
            depth: 0,
            open_element: None,
            element_token_count: 0,
            remainder_token_count: 0,
        };
        let mut is_line_start = true;
        for token in Source::new(&source.text).lex() {
            let range = token.span().start()..token.span().end();
            if is_line_start && token.kind() != TokenKind::Whitespace {
                splitter.start_line(token.kind(), range.start);
            }
            is_line_start =
                token.kind() == TokenKind::Newline || is_line_start && token.kind() == TokenKind::Whitespace;
            splitter.handle_token(token.kind(), range)?;
        }
        splitter.close_element(source.text.len());
        splitter.copy_remainder(source.text.len());
        Ok(splitter.document)
    }

    /// Parses everything but the second and later elements of the split arrays.
    pub fn parse_remainder<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        TomlFragment { source: self.source, text: &self.remainder, offset: 0 }.parse_document(&[])
    }

    /// Appends the second and later elements of the array `name` to `items`.
    pub fn append_elements<T: DeserializeOwned>(&self, name: &str, items: &mut Vec<T>) -> Result<(), InputError> {
        let elements = self.elements.iter().filter(|element| element.array_name == name);
        for Element { range, .. } in elements {
            let fragment =
                TomlFragment { source: self.source, text: &self.source.text[range.clone()], offset: range.start };
            if fragment.text.starts_with('{') {
                let mut value = DeValue::parse(fragment.text).map_err(|error| fragment.convert_error(&error))?;
                fragment.lowercase_nested_keys(value.get_mut(), &[])?;
                items.push(
                    T::deserialize(ValueDeserializer::from(value)).map_err(|error| fragment.convert_error(&error))?,
                );
            } else {
                items.extend(fragment.parse_document::<BTreeMap<String, Vec<T>>>(&[])?.into_values().flatten());
            }
        }
        Ok(())
    }
}

impl<'a> Splitter<'a> {
    /// Returns the array that `key` names, in any letter case and with any quotes.
    fn find_array_name(&self, key: &str) -> Option<&'a str> {
        self.array_names.iter().copied().find(|name| name.eq_ignore_ascii_case(key.trim().trim_matches(['"', '\''])))
    }

    /// `kind` and `offset` are those of the first token of a line.
    fn start_line(&mut self, kind: TokenKind, offset: usize) {
        let line = self.document.source.text[offset..].lines().next().unwrap_or_default();
        let header_key = line.strip_prefix("[[").and_then(|rest| rest.split_once("]]"));
        // The depth is ignored, so that an unclosed bracket is reported in its own element.
        if let Some(name) = header_key.and_then(|(key, _)| self.find_array_name(key)) {
            self.start_table(offset);
            if self.names_with_header.contains(&name) {
                self.open_element(name, offset);
            } else {
                self.names_with_header.push(name);
            }
        } else if self.depth == 0 && kind == TokenKind::LeftSquareBracket {
            self.start_table(offset);
        } else if self.depth == 0 && !matches!(self.context, Context::Table) {
            let name = line.split_once('=').and_then(|(key, _)| self.find_array_name(key));
            self.context =
                name.map_or(Context::Root, |name| Context::InlineArray { name, previous_end: None, comma_count: 0 });
        }
    }

    fn start_table(&mut self, offset: usize) {
        self.close_element(offset);
        self.context = Context::Table;
        self.depth = 0;
    }

    fn handle_token(&mut self, kind: TokenKind, range: Range<usize>) -> Result<(), InputError> {
        if let Context::InlineArray { name, previous_end, comma_count } = self.context {
            let create_context = |previous_end, comma_count| Context::InlineArray { name, previous_end, comma_count };
            match (self.depth, kind, previous_end) {
                (1, TokenKind::LeftCurlyBracket, Some(end)) if comma_count == 1 => {
                    self.copy_remainder(end);
                    self.pad_remainder(range.start);
                    self.open_element(name, range.start);
                }
                (2, TokenKind::RightCurlyBracket, _) => {
                    self.close_element(range.end);
                    self.context = create_context(Some(range.end), 0);
                }
                (1, TokenKind::Comma, _) => self.context = create_context(previous_end, comma_count + 1),
                (_, TokenKind::Whitespace | TokenKind::Newline | TokenKind::Comment, _) => {}
                _ => self.context = create_context(None, 0),
            }
        }
        match kind {
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => self.depth += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.count_token(range.start)
    }

    /// The tokens between two inline tables count towards the first, because they are not in the remainder either.
    fn count_token(&mut self, offset: usize) -> Result<(), InputError> {
        let is_between_elements = matches!(self.context, Context::InlineArray { previous_end: Some(_), .. });
        let count = if self.open_element.is_some() || is_between_elements {
            &mut self.element_token_count
        } else {
            &mut self.remainder_token_count
        };
        *count += 1;
        if *count > limits::TOML_TOKENS {
            let names = self.array_names.join("` or `");
            let cause = format_args!(
                "one `{names}` table, or all the rest of the file, is over the limit of {} TOML tokens",
                limits::TOML_TOKENS
            );
            return Err(self.document.source.make_error_at(offset, cause));
        }
        Ok(())
    }

    fn open_element(&mut self, array_name: &'a str, start: usize) {
        self.copy_remainder(start);
        self.open_element = Some(Element { array_name, range: start..start });
        self.element_token_count = 0;
    }

    fn close_element(&mut self, end: usize) {
        if let Some(mut element) = self.open_element.take() {
            element.range.end = end;
            self.pad_remainder(end);
            self.document.elements.push(element);
        }
    }

    fn copy_remainder(&mut self, end: usize) {
        let SplitToml { source, remainder, .. } = &mut self.document;
        remainder.push_str(&source.text[remainder.len()..end]);
    }

    fn pad_remainder(&mut self, end: usize) {
        let remainder = &mut self.document.remainder;
        remainder.extend(std::iter::repeat_n(' ', end - remainder.len()));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Item {
        text: Option<String>,
        #[serde(default)]
        list: Vec<u8>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Document {
        #[serde(default)]
        item: Vec<Item>,
        other: Option<Item>,
    }

    fn parse_split(source: &SourceFile) -> Result<Document, InputError> {
        let split = SplitToml::new(source, &["item"])?;
        let mut document: Document = split.parse_remainder()?;
        split.append_elements("item", &mut document.item)?;
        Ok(document)
    }

    const TABLE_FRAGMENTS: &[&str] = &[
        "[[item]]\n",
        "[[item]]\n",
        "  [[ 'item' ]] # é\n",
        "[other]\n",
        "[item.text]\n",
        "TEXT = 'é'\n",
        "list = [\n1,\n]\n",
        "text = '''\n[[item]]\n'''\n",
        "# [[item]]\n",
        "list = [",
        "item = []\n",
        "\"",
        "]",
    ];
    const INLINE_FRAGMENTS: &[&str] =
        &["{},", "{ Text = '}é' },\n", "{ list = [1, 2] } , # {\n", "{},", "{}", ",", "1", "{", "}", "]\n[other]\n"];

    fn generate_text(fragments: &'static [&'static str]) -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(fragments), 0..7).prop_map(|fragments| fragments.concat())
    }

    proptest! {
        #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn splitting_changes_no_result(tables in generate_text(TABLE_FRAGMENTS), inline in generate_text(INLINE_FRAGMENTS)) {
            for text in [format!("[[item]]\n{tables}"), tables, format!("item = [{inline}]\n")] {
                let source = SourceFile::new("file", &text);
                prop_assert_eq!(parse_split(&source).ok(), source.parse_toml::<Document>().ok(), "{}", text);
            }
        }
    }

    #[test]
    fn an_error_in_a_later_element_keeps_its_location() {
        for (text, expected) in [
            ("[[item]]\n[[item]]\ntext = 'é'\n[[item]]\n  txet = 1\n", "file:5:3: unknown key `txet`"),
            ("[[item]]\n[[item]]\ntext = “a”\n", "file:3:8: this is a curly quote"),
            ("[[item]]\n[[item]]\ntext = ''\nText = ''\n", "file:4:1: `Text` is given twice"),
            ("[[item]]\n[[item]]\n[[item]]\n[other]\nlist = 1\n", "file:5:8: invalid type"),
            ("item = [{},\n {text = 'é'}, {list = [256]}]", "file:2:25: invalid value"),
        ] {
            let error = parse_split(&SourceFile::new("file", text)).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
