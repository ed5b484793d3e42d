//! Which of a server's tools are on offer.

use crate::protocol::suggestion;

/// A tool is on offer if every rule leaves it on.
#[derive(Clone, Default)]
pub struct Filter(pub Vec<Rule>);

#[derive(Clone)]
pub struct Rule {
    /// What may stand before a tool's name in a pattern, such as `mcp__shop__`.
    pub prefixes: Vec<String>,
    /// Patterns, each with whether it turns a tool on. The last that matches decides, and with none, the tool is on.
    pub switches: Vec<(String, bool)>,
}

impl Filter {
    pub fn allows(&self, name: &str) -> bool {
        self.0.iter().all(|rule| rule.allows(name))
    }

    /// A slip in a name could leave a tool on. Rules for the whole file are passed over: they name other tools too.
    pub fn warn_of_slips(&self, server: &str, names: &[&str]) {
        let own = self.0.iter().filter(|rule| rule.prefixes == [""]).flat_map(|rule| &rule.switches);
        let is_idle = |pattern: &&str| !names.iter().any(|name| is_named(pattern, "", name));
        for pattern in own.map(|(pattern, _)| pattern.as_str()).filter(|pattern| *pattern != "*").filter(is_idle) {
            let advice = suggestion(pattern, names.iter().copied());
            tracing::warn!(server, "The tools file names {pattern:?}, which matches no tool of its server{advice}");
        }
        if !names.is_empty() && !names.iter().any(|name| self.allows(name)) {
            tracing::warn!(server, "The tools file turns off every tool of a server");
        }
    }
}

impl Rule {
    pub fn allows(&self, name: &str) -> bool {
        let names_it = |pattern: &str| self.prefixes.iter().any(|prefix| is_named(pattern, prefix, name));
        self.switches.iter().rfind(|(pattern, _)| names_it(pattern)).is_none_or(|&(_, is_on)| is_on)
    }
}

/// People copy a name from Rejoin's own list too, where `get-sum` is `get_sum`.
fn is_named(pattern: &str, prefix: &str, name: &str) -> bool {
    [name, &crate::model::legal_name(name)].iter().any(|name| matches(pattern, &format!("{prefix}{name}")))
}

/// `*` stands for any text.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    inside.and_then(|inside| middle.split('*').try_fold(inside, |left, part| Some(left.split_once(part)?.1))).is_some()
}
