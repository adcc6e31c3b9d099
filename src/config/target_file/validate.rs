//! Validates a target file and converts it to a [`Target`]. Errors name the line and column.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Component, Path};

use regex_lite::Regex;
use toml::Spanned;

use super::console_patterns::parse_console_patterns;
use super::schema::{MatcherTable, ProcessTable, ReadyTable, SpannedArguments, SpannedText, SubmitTable, TargetFile};
use super::template::{Encoding, Placeholder, RAW_TEXT, Segment, Template, TemplateValues};
use super::{
    CommandTemplate, ProcessSpec, ReadinessProbe, ReportedState, ResultMatcher, SubmitStep, Target, TextLimits,
    parse_loopback_url,
};
use crate::base::limits;
use crate::base::parse::{InputError, SourceFile, make_unknown_name_error};
use crate::config::scenario::{InboundTemplate, InboundWorkload, check_part_count};

const SCENARIO_PLACEHOLDERS: &[Placeholder] = &[
    Placeholder::Dir,
    Placeholder::Here,
    Placeholder::Port,
    Placeholder::Speed,
    Placeholder::FreePort,
    Placeholder::IfReal,
];
const SHELLS: [&str; 8] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "fish", "csh"];

type ParseResult<T> = Result<T, InputError>;

pub fn parse_target(source: &SourceFile) -> ParseResult<Target> {
    let file: TargetFile = source.parse_toml_keeping_case(&["env", "files"])?;
    // The sender of a target with `queued` may be a board.
    if file.verdict.queued.is_none()
        && file.process.is_empty()
        && file.submit.iter().all(|step| step.get_ref().run.is_none())
    {
        return Err(InputError::from_location(
            &source.name,
            "starts no program: it needs a [[process]], or a [[submit]] with `run`",
        ));
    }
    let mut validator = Validator {
        source,
        free_ports: BTreeSet::new(),
        text_limits: file.text.clone(),
        available: SCENARIO_PLACEHOLDERS.to_vec(),
    };
    if file.text.trailing_newline {
        validator.text_limits.not_last.push_str("\r\n");
    }
    let console_patterns = parse_console_patterns(&file, source)?;
    let environment = try_map(&file.env, |(name, value)| {
        Ok((validator.parse_variable_name(name)?, validator.parse_template(value)?))
    })?;
    let directories = try_map(&file.folders, |path| validator.parse_path(path, &[]))?;
    let files = try_map(&file.files, |(path, content)| {
        Ok((validator.parse_path(path, &[])?, validator.parse_template(content)?))
    })?;
    let log_paths = try_map(&file.logs, |path| validator.parse_path(path, &[]))?;
    let processes = try_map(&file.process, |process| validator.parse_process(process))?;
    validator.available.extend([Placeholder::Id, Placeholder::To, Placeholder::Text, Placeholder::IfUcs2]);
    let submit_steps = try_map(&file.submit, |step| validator.parse_step(step, !processes.is_empty()))?;
    let result_matchers = validator.parse_matchers(&file, submit_steps.last())?;
    let received_pattern =
        file.verdict.received.as_ref().map(|table| validator.parse_received(&table.output)).transpose()?;
    let mut inbound_templates = try_map(&file.incoming, |table| validator.parse_inbound_template(table))?;
    if file.reports_inbound && received_pattern.is_none() && !submit_steps.is_empty() {
        let reason = "`reports_inbound` is for the JSON protocol: with [[submit]], give `received` in [verdict]";
        return Err(InputError::from_location(&source.name, reason));
    }
    let reports_inbound = file.reports_inbound || received_pattern.is_some();
    if inbound_templates.is_empty() && reports_inbound {
        inbound_templates.push(validator.text_limits.apply_to_template(InboundTemplate::default()));
    }
    let default_count = if inbound_templates.is_empty() { 0 } else { InboundWorkload::DEFAULT_COUNT };
    let inbound_count = match &file.incoming_count {
        Some(count) if *count.get_ref() > limits::INCOMING_MESSAGES => {
            return Err(
                validator.make_error(count, format_args!("this is over the limit of {}", limits::INCOMING_MESSAGES))
            );
        }
        count => count.as_ref().map_or(default_count, |count| *count.get_ref()),
    };
    Ok(Target {
        description: file.description,
        port_kind: file.port,
        timeout: file.timeout,
        max_attempts: file.max_attempts.map(u32::from),
        packages: file.packages,
        text_limits: validator.text_limits,
        free_port_names: validator.free_ports,
        environment,
        directories,
        files,
        log_paths,
        processes,
        submit_steps,
        result_matchers,
        console_patterns,
        received_pattern,
        reports_inbound,
        inbound_templates,
        inbound_count,
        ..Target::default()
    })
}

/// Compiles `pattern`, which is derived from the text at `location`.
pub(super) fn parse_pattern(source: &SourceFile, location: &SpannedText, pattern: &str) -> ParseResult<Regex> {
    Regex::new(pattern).map_err(|error| {
        source.make_error_at(location.span().start, format_args!("this is not a regular expression: {error}"))
    })
}

fn try_map<I: IntoIterator, T>(items: I, convert: impl FnMut(I::Item) -> ParseResult<T>) -> ParseResult<Vec<T>> {
    items.into_iter().map(convert).collect()
}

struct Validator<'s> {
    source: &'s SourceFile,
    free_ports: BTreeSet<String>,
    /// Narrowed wherever a text could be parsed as something else, such as an option or a header.
    text_limits: TextLimits,
    /// The placeholders that have a value at this point of the file.
    available: Vec<Placeholder>,
}

impl Validator<'_> {
    fn make_error<T>(&self, location: &Spanned<T>, reason: impl Display) -> InputError {
        self.source.make_error_at(location.span().start, reason)
    }

    fn parse_template(&mut self, text: &SpannedText) -> ParseResult<Template> {
        self.parse_template_with(text, &self.available.clone())
    }

    fn parse_template_with(&mut self, text: &SpannedText, available: &[Placeholder]) -> ParseResult<Template> {
        let template = Template::parse(text.get_ref(), available).map_err(|error| {
            let offset = self.source.text.get(text.span()).and_then(|source_text| source_text.find(&error.source_text));
            self.source.make_error_at(text.span().start + offset.unwrap_or(0), error.reason)
        })?;
        let port_names = template
            .0
            .iter()
            .filter_map(|segment| if let Segment::FreePort(port_name) = segment { Some(port_name) } else { None });
        self.free_ports.extend(port_names.cloned());
        Ok(template)
    }

    fn parse_variable_name(&self, name: &SpannedText) -> ParseResult<String> {
        match name.get_ref() {
            source_text if source_text.is_empty() || source_text.contains(['=', '\0']) => {
                Err(self.make_error(name, "this cannot name a variable"))
            }
            source_text => Ok(source_text.clone()),
        }
    }

    /// Parses a path that must be inside the scenario's directory.
    fn parse_path(&mut self, text: &SpannedText, available: &[Placeholder]) -> ParseResult<Template> {
        let relative_path = Spanned::new(text.span(), text.get_ref().trim_start_matches("{dir}/").to_owned());
        let template = self.parse_template_with(&relative_path, available)?;
        let is_contained = |segment| matches!(segment, Component::Normal(_) | Component::CurDir);
        if relative_path.get_ref().is_empty() || !Path::new(relative_path.get_ref()).components().all(is_contained) {
            return Err(
                self.make_error(text, "this path must lie inside the scenario's directory, as \"spool/out\" does")
            );
        }
        Ok(template)
    }

    fn parse_command(&mut self, command_line: &SpannedArguments, faketime: bool) -> ParseResult<CommandTemplate> {
        let Some((program, argument_texts)) = command_line.get_ref().split_first() else {
            return Err(self.make_error(command_line, "`run` needs a program, as in [\"smsd\", \"-t\"]"));
        };
        let program = self.parse_template_with(program, &[Placeholder::Here])?;
        let arguments = try_map(argument_texts, |argument| self.parse_template(argument))?;
        let is_shell =
            |argument: &SpannedText| SHELLS.contains(&argument.get_ref().rsplit('/').next().unwrap_or_default());
        for (index, argument) in arguments.iter().enumerate() {
            let preceding_arguments = &command_line.get_ref()[..=index];
            let flag = preceding_arguments[index].get_ref();
            let is_script = flag.starts_with('-')
                && !flag.starts_with("--")
                && flag.contains('c')
                && preceding_arguments.iter().any(is_shell);
            if is_script && argument.contains_placeholder(Placeholder::Text) {
                let reason = "a shell would interpret the message's text: pass `{text}` as a further argument, and write \"$1\" here";
                return Err(self.make_error(&argument_texts[index], reason));
            }
            if argument.0.contains(&RAW_TEXT) {
                self.text_limits.without.push('\0');
            }
            if argument.0.first() == Some(&RAW_TEXT)
                && preceding_arguments.iter().all(|argument| argument.get_ref() != "--")
            {
                self.text_limits.not_first.push('-');
            }
        }
        Ok(CommandTemplate { program, arguments, allows_faketime: faketime })
    }

    fn parse_process(&mut self, table: &ProcessTable) -> ParseResult<ProcessSpec> {
        Ok(ProcessSpec {
            command: self.parse_command(&table.run, table.faketime)?,
            readiness_probes: try_map(&table.ready, |ready| self.parse_probe(ready))?,
            restarts: table.restart.unwrap_or(true),
        })
    }

    fn parse_probe(&mut self, table: &Spanned<ReadyTable>) -> ParseResult<ReadinessProbe> {
        let ReadyTable { file, listening, output, run } = table.get_ref();
        match (file, listening, output, run) {
            (Some(path), None, None, None) => self.parse_path(path, &[]).map(ReadinessProbe::File),
            (None, Some(port_name), None, None) if self.free_ports.contains(port_name.get_ref()) => {
                Ok(ReadinessProbe::Listening(port_name.get_ref().clone()))
            }
            (None, Some(port_name), None, None) if self.free_ports.is_empty() => {
                Err(self.make_error(port_name, "`listening` takes the NAME of a `{free_port:NAME}`, and there is none"))
            }
            (None, Some(port_name), None, None) => Err(self.make_error(
                port_name,
                make_unknown_name_error("free port", port_name.get_ref(), self.free_ports.iter().map(String::as_str)),
            )),
            (None, None, Some(pattern), None) => {
                parse_pattern(self.source, pattern, pattern.get_ref()).map(ReadinessProbe::Output)
            }
            (None, None, None, Some(command_line)) => {
                self.parse_command(command_line, false).map(ReadinessProbe::Command)
            }
            _ => Err(self.make_error(table, "give exactly one of `file`, `listening`, `output` and `run`")),
        }
    }

    fn parse_step(&mut self, spanned: &Spanned<SubmitTable>, has_process: bool) -> ParseResult<SubmitStep> {
        let table = spanned.get_ref();
        let dependent_keys = [
            (table.content.as_ref().map(Spanned::span), "file", table.file.is_some()),
            (table.encoding.as_ref().map(Spanned::span), "file", table.file.is_some()),
            (table.stdin.as_ref().map(Spanned::span), "run", table.run.is_some()),
            (table.capture.as_ref().map(Spanned::span), "run", table.run.is_some()),
            (table.faketime.as_ref().map(Spanned::span), "run", table.run.is_some()),
            (table.body.as_ref().map(Spanned::span), "http", table.http.is_some()),
            (table.content_type.as_ref().map(Spanned::span), "body", table.body.is_some()),
        ];
        if let Some((Some(span), required_key, _)) =
            dependent_keys.into_iter().find(|(span, _, has_required_key)| span.is_some() && !has_required_key)
        {
            return Err(self.source.make_error_at(span.start, format_args!("this key goes with `{required_key}`")));
        }
        match (&table.file, &table.run, &table.http, &table.line) {
            (Some(path), None, None, None) => {
                let content = table.content.as_ref().ok_or_else(|| self.make_error(path, "`file` needs `content`"))?;
                let encoding = table.encoding.as_ref().map_or_default(|encoding| *encoding.get_ref());
                Ok(SubmitStep::File {
                    path: self.parse_path(path, &[Placeholder::Id, Placeholder::To])?,
                    content: self.parse_document(content)?,
                    encoding,
                })
            }
            (None, Some(command_line), None, None) => self.parse_command_step(command_line, table),
            (None, None, Some(url), None) => self.parse_http_step(url, table),
            (None, None, None, Some(line)) if has_process => {
                let line = self.parse_template(line)?;
                if line.0.contains(&RAW_TEXT) {
                    self.text_limits.without.push_str("\r\n");
                }
                Ok(SubmitStep::Line(line))
            }
            (None, None, None, Some(line)) => Err(self.make_error(line, "`line` needs a [[process]] to read it")),
            _ => Err(self.make_error(spanned, "give exactly one of `file`, `run`, `http` and `line`")),
        }
    }

    /// The message text may contain line breaks only if it is the whole document or follows an empty line.
    fn parse_document(&mut self, text: &SpannedText) -> ParseResult<Template> {
        let template = self.parse_template(text)?;
        let ends_headers =
            |segment: &Segment| matches!(segment, Segment::Literal(text) if text.replace('\r', "").contains("\n\n"));
        let is_break = |segment: &Segment| matches!(segment, Segment::Literal(text) if text.trim().is_empty());
        if let Some(index) = template.0.iter().position(|segment| *segment == RAW_TEXT) {
            let before = &template.0[..index];
            let after = &template.0[index + 1..];
            if !(before.iter().any(ends_headers) || (before.is_empty() && after.iter().all(is_break))) {
                self.text_limits.without.push_str("\r\n");
            }
        }
        Ok(template)
    }

    fn parse_command_step(&mut self, command_line: &SpannedArguments, table: &SubmitTable) -> ParseResult<SubmitStep> {
        let command =
            self.parse_command(command_line, table.faketime.as_ref().is_some_and(|faketime| *faketime.get_ref()))?;
        let stdin = table.stdin.as_ref().map(|text| self.parse_document(text)).transpose()?.unwrap_or_default();
        let mut capture = None;
        if let Some(source_text) = &table.capture {
            let pattern = parse_pattern(self.source, source_text, source_text.get_ref())?;
            if pattern.captures_len() != 2 {
                return Err(self.make_error(source_text, "`capture` needs exactly one group in round brackets"));
            }
            self.available.push(Placeholder::Captured);
            capture = Some(pattern);
        }
        Ok(SubmitStep::Command { command, stdin, capture })
    }

    fn parse_http_step(&mut self, source_text: &SpannedText, table: &SubmitTable) -> ParseResult<SubmitStep> {
        const FORM: &str = "application/x-www-form-urlencoded";
        let url = self.parse_template(source_text)?.with_default_encoding(Encoding::Url);
        let free_ports = self.free_ports.iter().map(|port_name| (port_name.clone(), 1)).collect();
        if parse_loopback_url(&url.render(&TemplateValues { free_ports, ..TemplateValues::default() })).is_none() {
            return Err(self.make_error(
                source_text,
                "the address must be on this machine, without spaces, as in http://127.0.0.1:{free_port:web}/send",
            ));
        }
        let content_type = table.content_type.as_ref().map_or(FORM, |value| value.get_ref());
        let body = table.body.as_ref().map(|body| self.parse_template(body)).transpose()?;
        let body = body.map(|body| if content_type == FORM { body.with_default_encoding(Encoding::Url) } else { body });
        Ok(SubmitStep::Http { url, body: body.map(|body| (content_type.to_owned(), body)) })
    }

    fn parse_matchers(
        &mut self,
        file: &TargetFile,
        last_step: Option<&SubmitStep>,
    ) -> ParseResult<Vec<(ReportedState, ResultMatcher)>> {
        let sent = &file.verdict.sent;
        let has_exit = matches!(last_step, Some(SubmitStep::Command { .. }));
        let tables = file.verdict.list_matchers().filter(|_| file.verdict.queued.is_none());
        let mut matchers = try_map(tables, |(state, matcher)| Ok((state, self.parse_matcher(matcher, has_exit)?)))?;
        match file.submit.last() {
            Some(_) if sent.is_none() && has_exit => {
                matchers.push((ReportedState::Sent, ResultMatcher::ExitCode(vec![0])))
            }
            Some(step) if sent.is_none() => {
                return Err(self.make_error(step, "after this step, [verdict] must say what shows `sent`"));
            }
            _ => {}
        }
        Ok(matchers)
    }

    fn parse_received(&self, text: &SpannedText) -> ParseResult<Regex> {
        let source_text = text.get_ref().replacen("{from}", r"(?<from>\S+)", 1).replacen("{text}", "(?<text>.*)", 1);
        let pattern = parse_pattern(self.source, text, &source_text)?;
        if !pattern.capture_names().any(|name| name == Some("text")) {
            return Err(
                self.make_error(text, "this needs `{text}` or a group `(?<text>…)`, for the text that was received")
            );
        }
        Ok(pattern)
    }

    fn parse_inbound_template(&self, table: &Spanned<InboundTemplate>) -> ParseResult<InboundTemplate> {
        let template = table.get_ref();
        let Some(text) = &template.text else { return Ok(self.text_limits.apply_to_template(template.clone())) };
        if template.alphabet.is_some() || template.max_parts.is_some() {
            return Err(
                self.make_error(table, "`alphabet` and `max_parts` describe a random text, so they exclude `text`")
            );
        }
        check_part_count(text).map_err(|error| self.make_error(table, error))?;
        Ok(template.clone())
    }

    fn parse_matcher(&mut self, table: &Spanned<MatcherTable>, has_exit: bool) -> ParseResult<ResultMatcher> {
        let MatcherTable { file, output, exit } = table.get_ref();
        match (file, output, exit) {
            (Some(text), None, None) | (None, Some(text), None) if !text.get_ref().contains("{id") => {
                Err(self.make_error(text, "this needs `{id}`, to tell which message is meant"))
            }
            (Some(path), None, None) => {
                self.parse_path(path, &[Placeholder::Id, Placeholder::To]).map(ResultMatcher::File)
            }
            (None, Some(text), None) => parse_pattern(
                self.source,
                text,
                &text.get_ref().replace("{id:padded}", "{id}").replacen("{id}", r"(?P<id>\d+)", 1),
            )
            .map(ResultMatcher::Output),
            (None, None, Some(codes)) if has_exit => Ok(ResultMatcher::ExitCode(codes.clone())),
            (None, None, Some(_)) => Err(self.make_error(table, "`exit` needs the last [[submit]] to have `run`")),
            _ => Err(self.make_error(table, "give exactly one of `file`, `output` and `exit`")),
        }
    }
}
