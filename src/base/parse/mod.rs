//! Parses user input: text files, TOML and enum names. Errors give the location and the cause.

mod error;
mod split_toml;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::base::limits;
pub(crate) use error::ParseErrorKind;
pub use error::{InputError, ParseError, make_unknown_name_error};
pub use split_toml::SplitToml;

/// The text of a user's file, with its name for error messages.
#[derive(Clone, Debug)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
}

impl SourceFile {
    pub fn new(name: impl Into<String>, text: &str) -> SourceFile {
        let text = text.replace("\r\n", "\n");
        SourceFile { name: name.into(), text: if text.contains('\r') { text.replace('\r', "\n") } else { text } }
    }

    /// Reads UTF-8, or UTF-16 if the file starts with its byte-order mark.
    pub fn read(path: &Path, size_max: u64) -> Result<SourceFile, InputError> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(size_max + 1).read_to_end(&mut bytes))
            .map_err(|error| InputError::from_read_error(&name, error))?;
        if bytes.len() as u64 > size_max {
            return Err(InputError::from_location(name, format_args!("is over the limit of {} MiB", size_max >> 20)));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = SourceFile::new(name, &text);
        match source.text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
            Some(offset) => Err(source.make_error_at(offset, "this is not UTF-8 text: save the file as UTF-8")),
            None => Ok(source),
        }
    }

    /// Returns the `built_in` file named `input`, or else the file at that path relative to `base_directory`, with its path.
    pub fn find_built_in_or_read(
        kind: &str,
        built_in: &[(&str, &str)],
        input: &str,
        base_directory: &Path,
    ) -> Result<(SourceFile, Option<PathBuf>), InputError> {
        if let Some((name, text)) = built_in.iter().find(|(name, _)| name.eq_ignore_ascii_case(input.trim())) {
            return Ok((SourceFile::new(*name, text), None));
        }
        let path = base_directory.join(input);
        if !path.exists() && !input.contains(['/', '.']) {
            return Err(InputError::new(make_unknown_name_error(kind, input, built_in.iter().map(|(name, _)| *name))));
        }
        Ok((SourceFile::read(&path, limits::SETTINGS_FILE_BYTES)?, Some(path)))
    }

    /// Returns an error with the line and column of `offset`. The line is not quoted, since it could hold a PIN.
    pub fn make_error_at(&self, offset: usize, cause: impl Display) -> InputError {
        let before = self.text.get(..offset).unwrap_or(&self.text);
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        InputError::from_location(format_args!("{}:{line}:{column}", self.name), cause)
    }

    /// Parses the text as TOML. Keys may be in any letter case.
    pub fn parse_toml<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        self.parse_toml_keeping_case(&[])
    }

    /// The keys inside the tables named in `case_sensitive_tables` keep their letter case.
    pub fn parse_toml_keeping_case<T: DeserializeOwned>(
        &self,
        case_sensitive_tables: &[&str],
    ) -> Result<T, InputError> {
        self.as_fragment().parse_document(case_sensitive_tables)
    }

    /// Returns the string `table.key`, even if other parts of the file are invalid.
    pub fn recover_string(&self, table: &str, key: &str) -> Option<String> {
        let (mut document, _) = DeTable::parse_recoverable(&self.text);
        _ = self.as_fragment().lowercase_keys(document.get_mut(), &[]);
        Some(document.get_ref().get(table)?.get_ref().get(key)?.get_ref().as_str()?.to_owned())
    }

    fn as_fragment(&self) -> TomlFragment<'_> {
        TomlFragment { source: self, text: &self.text, offset: 0 }
    }
}

/// TOML text that starts at `offset` in `source`, to which its errors refer.
struct TomlFragment<'a> {
    source: &'a SourceFile,
    text: &'a str,
    offset: usize,
}

impl TomlFragment<'_> {
    fn parse_document<T: DeserializeOwned>(&self, case_sensitive_tables: &[&str]) -> Result<T, InputError> {
        let mut document = DeTable::parse(self.text).map_err(|error| self.convert_error(&error))?;
        self.lowercase_keys(document.get_mut(), case_sensitive_tables)?;
        T::deserialize(toml::de::Deserializer::from(document)).map_err(|error| self.convert_error(&error))
    }

    fn lowercase_keys(&self, table: &mut DeTable<'_>, case_sensitive_tables: &[&str]) -> Result<(), InputError> {
        let uppercase_keys: Vec<_> =
            table.keys().filter(|key| key.get_ref().contains(char::is_uppercase)).cloned().collect();
        for key in uppercase_keys {
            let lowercase_key = Spanned::new(key.span(), key.get_ref().to_lowercase().into());
            if table.remove(&key).and_then(|value| table.insert(lowercase_key, value)).is_some() {
                return Err(self.source.make_error_at(
                    self.offset + key.span().start,
                    format_args!("`{}` is given twice", key.get_ref()),
                ));
            }
        }
        let mut nested = table.iter_mut().filter(|(key, _)| !case_sensitive_tables.contains(&key.get_ref().as_ref()));
        nested.try_for_each(|(_, value)| self.lowercase_nested_keys(value.get_mut(), case_sensitive_tables))
    }

    fn lowercase_nested_keys(&self, value: &mut DeValue<'_>, case_sensitive_tables: &[&str]) -> Result<(), InputError> {
        match value {
            DeValue::Table(table) => self.lowercase_keys(table, case_sensitive_tables),
            DeValue::Array(items) => {
                items.iter_mut().try_for_each(|item| self.lowercase_nested_keys(item.get_mut(), case_sensitive_tables))
            }
            _ => Ok(()),
        }
    }

    fn convert_error(&self, error: &toml::de::Error) -> InputError {
        let message = error.message();
        let offset = error.span().map_or(0, |span| span.start);
        let mut quoted = message.split('`').skip(1).step_by(2);
        let first_character = self.text.get(offset..).and_then(|rest| rest.chars().next());
        let cause = match (message.starts_with("unknown field"), quoted.next(), first_character) {
            (true, Some(input), _) => make_unknown_name_error("key", input, quoted).to_string(),
            (_, _, Some('“' | '”' | '‘' | '’')) => {
                "this is a curly quote: write a straight one (\")".to_owned()
            }
            (_, _, Some('\u{a0}')) => "this is a no-break space: write an ordinary one".to_owned(),
            _ => match message.rsplit_once("expected ") {
                Some((prefix, "f64")) => format!("{prefix}expected a number without quotes, such as 0.1"),
                Some((prefix, "u8")) => format!("{prefix}expected a whole number from 0 to 255, without quotes"),
                Some((prefix, "u16" | "u32" | "u64")) => format!("{prefix}expected a whole number without quotes"),
                Some((prefix, "a nonzero u32")) => {
                    format!("{prefix}expected a whole number above zero, without quotes")
                }
                _ => message.to_owned(),
            },
        };
        self.source.make_error_at(self.offset + offset, cause)
    }
}

/// Returns the variant that `input` names, in any letter case.
pub fn parse_name<T>(kind: &str, input: &str) -> Result<T, ParseError>
where
    T: strum::VariantArray + Copy + Into<&'static str>,
{
    let matches_input = |name: &str| name.eq_ignore_ascii_case(input.trim());
    let variant = T::VARIANTS.iter().copied().find(|&variant| matches_input(variant.into()));
    variant.ok_or_else(|| make_unknown_name_error(kind, input, T::VARIANTS.iter().map(|&variant| variant.into())))
}

/// Deserializes a string through `FromStr`.
pub struct TextVisitor<T>(pub &'static str, pub PhantomData<T>);

impl<T: FromStr<Err: Display>> de::Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    // A bare number goes to the type's own parser, which rejects it for a duration and accepts it for a seed.
    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

/// A table whose keys have several spellings, such as `cms:42` and `cms: 42`. Duplicate keys are an error.
pub struct UniqueKeyMap<K, V>(pub BTreeMap<K, V>);

impl<'de, K: Deserialize<'de> + Ord + Display, V: Deserialize<'de>> Deserialize<'de> for UniqueKeyMap<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(UniqueKeyMap(BTreeMap::new()))
    }
}

impl<'de, K: Deserialize<'de> + Ord + Display, V: Deserialize<'de>> de::Visitor<'de> for UniqueKeyMap<K, V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<M: de::MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((key, value)) = map.next_entry::<K, V>()? {
            if self.0.contains_key(&key) {
                return Err(de::Error::custom(format_args!("`{key}` is given twice")));
            }
            self.0.insert(key, value);
        }
        Ok(self)
    }
}

/// Serializes a type as a string, through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty, $expected:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any($crate::base::parse::TextVisitor($expected, std::marker::PhantomData))
            }
        }
    };
}

/// Declares an enum whose variants are parsed, displayed and serialized by their kebab-case names.
macro_rules! named_enum {
    ($(#[$meta:meta])* $vis:vis enum $name:ident as $kind:literal { $($variants:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(strum::Display, strum::IntoStaticStr, strum::VariantArray)]
        #[strum(serialize_all = "kebab-case")]
        $vis enum $name { $($variants)* }

        impl std::str::FromStr for $name {
            type Err = $crate::base::parse::ParseError;

            fn from_str(input: &str) -> Result<Self, Self::Err> {
                $crate::base::parse::parse_name($kind, input)
            }
        }

        $crate::base::parse::serde_as_text!($name, concat!("a ", $kind, " in quotes"));
    };
}

/// Embeds files of the project, as pairs of name and content.
macro_rules! built_in_files {
    ($directory:literal, $suffix:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $directory, "/", $name, $suffix)))),*]
    };
}

pub(crate) use {built_in_files, named_enum, serde_as_text};
