//! An entry of `openApis`.

use std::sync::Arc;

use super::{
    Reader, at,
    entries::ApiEntry,
    switches::{self, FileSwitches},
    variables::Within,
};
use crate::{
    config::http_url,
    tool::{
        filter::Filter,
        openapi::{Mount, Source},
        template::Template,
    },
};

impl Reader<'_> {
    pub(super) fn api(&mut self, name: &str, entry: ApiEntry, of_file: &FileSwitches) -> Result<Mount, String> {
        let base_url = entry.base_url.map(|url| self.url("baseUrl", &url, Within::Tool)).transpose()?;
        let base_url = at("baseUrl", base_url.map(|url| Template::parse_url(&url)).transpose())?;
        let service = self.service(entry.headers)?;
        let headers = service.headers.iter().map(|(_, template)| ("headers", template));
        let mut templates = headers.chain(base_url.iter().map(|template| ("baseUrl", template)));
        if let Some((field, _)) = templates.find(|(_, template)| template.input_fields().next().is_some()) {
            return Err(format!("{field}: {{input.…}} is not filled here, since the document says where input goes"));
        }
        let lists = [("includeTools", entry.include_tools, true), ("excludeTools", entry.exclude_tools, false)];
        let rules = lists.into_iter().filter_map(|(field, names, is_on)| Some(switches::rule(field, &names?, is_on)));
        Ok(Mount {
            name: name.into(),
            source: self.source(&entry.spec)?,
            base_url: base_url.map(Arc::new),
            service: Arc::new(service),
            roles: self.roles(entry.roles)?,
            filter: Filter([rules.collect::<Result<_, _>>()?, of_file.rules_for(name)].concat()),
        })
    }

    fn source(&mut self, spec: &str) -> Result<Source, String> {
        let spec = self.url("spec", spec.trim(), Within::Tool)?;
        if at("spec", Template::parse(&spec))?.literal().is_none() {
            return Err("spec: it is read once for all users, so it takes no placeholder".into());
        }
        if spec.contains("://") {
            return at("spec", http_url(&spec)).map(Source::Url);
        }
        Ok(Source::File(self.variables.locate(spec)))
    }
}
