//! The tools on offer at one moment, each under a name that is legal and its own.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use jsonschema::Validator;
use serde_json::{Value, json};

use super::{Definition, Drawing, describe_mistakes, is_quick_to_check};
use crate::{
    model::{ToolSpec, legal_name, simplify},
    protocol::{Component, Context, ToolResult, ToolUse, fingerprint},
};

#[derive(Default)]
pub struct Catalog(IndexMap<String, Arc<Mounted>>);

pub struct Mounted {
    pub definition: Arc<Definition>,
    pub spec: Arc<ToolSpec>,
    /// The tool that this one's form is submitted to.
    target: Option<Arc<Mounted>>,
    /// For a form: the target's schema, with every field optional.
    form_schema: Option<Value>,
    validator: OnceLock<Option<Validator>>,
}

impl Catalog {
    /// Where names clash, the earlier tool keeps its own.
    pub fn new(tools: &[Arc<Definition>]) -> Self {
        let mut named = IndexMap::new();
        let (clients, mut awkward) = (tools.iter().filter(|tool| tool.is_for_client()), Vec::new());
        for tool in tools.iter().filter(|tool| !tool.is_for_client()) {
            if legal_name(&tool.name) == tool.name && !named.contains_key(&tool.name) {
                named.insert(tool.name.clone(), tool);
            } else {
                awkward.push(tool);
            }
        }
        // A server may list its tools in any order.
        awkward.sort_by_key(|tool| (&tool.server, &tool.name));
        for tool in awkward {
            let qualified = tool.qualified_name();
            let unique = format!("{qualified}_{}", fingerprint(&qualified, 8));
            let mut candidates =
                [&tool.name, &qualified, &unique].map(|name| legal_name(name).into_owned()).into_iter();
            if let Some(name) = candidates.find(|name| !named.contains_key(name)) {
                named.insert(name, tool);
            }
        }
        let (forms, others): (Vec<_>, Vec<_>) = named.into_iter().partition(|(_, tool)| tool.submit_to().is_some());
        let mut catalog = Self::default();
        for (name, tool) in others {
            catalog.mount(name, tool, None);
        }
        for (name, form) in forms {
            if let Some(target) = form.submit_to().and_then(|target| catalog.by_either_name(target)).cloned() {
                catalog.mount(name, form, Some(target));
            }
        }
        catalog.extended_by(clients.cloned())
    }

    pub fn only_reads(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|tool| tool.definition.is_read_only)
    }

    /// Any of `tools` whose name is taken is left out.
    pub fn extended_by(&self, tools: impl IntoIterator<Item = Arc<Definition>>) -> Self {
        let mut catalog = Self(self.0.clone());
        for tool in tools.into_iter().filter(|tool| !self.has(&tool.name)) {
            catalog.mount(tool.name.clone(), &tool, None);
        }
        catalog
    }

    /// A form goes only with the tool that it is submitted to.
    pub fn only(&self, is_wanted: impl Fn(&Mounted) -> bool) -> Self {
        let wanted = self.0.iter().filter(|(_, tool)| is_wanted(tool) && tool.target.as_deref().is_none_or(&is_wanted));
        Self(wanted.map(|(name, tool)| (name.clone(), tool.clone())).collect())
    }

    fn mount(&mut self, name: String, definition: &Arc<Definition>, target: Option<Arc<Mounted>>) {
        let form_schema = target.as_ref().map(|target| without_required(simplify(target.schema())));
        let (schema, is_foreign) = (form_schema.as_ref().unwrap_or(&definition.schema), definition.server.is_some());
        let spec = ToolSpec::new(name.clone(), &definition.description, schema, is_foreign);
        let (definition, spec, validator) = (definition.clone(), Arc::new(spec), OnceLock::new());
        self.0.insert(name, Arc::new(Mounted { definition, spec, target, form_schema, validator }));
    }

    pub fn by_either_name(&self, name: &str) -> Option<&Arc<Mounted>> {
        self.0.get(name).or_else(|| self.all().find(|tool| tool.definition.name == name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Mounted>> {
        self.0.values()
    }

    pub fn offered_to<'a>(&'a self, context: &'a Context) -> impl Iterator<Item = &'a Arc<Mounted>> {
        self.all().filter(|tool| tool.is_offered_to(context))
    }

    /// In an order that does not depend on how a server or a client lists its tools, which would defeat the prompt cache.
    pub fn specs_for(&self, context: &Context) -> Vec<Arc<ToolSpec>> {
        let mut tools: Vec<_> = self.offered_to(context).collect();
        tools.sort_by_key(|&tool| {
            let (is_for_client, server) = (tool.definition.is_for_client(), tool.definition.server.as_deref());
            (is_for_client, server, (is_for_client || server.is_some()).then(|| tool.name()))
        });
        tools.into_iter().map(|tool| tool.spec.clone()).collect()
    }

    /// For a caller without the role, the tool does not exist.
    pub fn find(&self, name: &str, context: &Context) -> Option<&Arc<Mounted>> {
        self.0.get(name).filter(|tool| tool.is_offered_to(context))
    }

    /// Whether a form that this caller can be shown submits to the tool.
    pub fn is_form_target(&self, name: &str, context: &Context) -> bool {
        self.offered_to(context).any(|tool| tool.target.as_ref().is_some_and(|target| target.name() == name))
    }
}

impl Definition {
    /// Unlike the name that the model uses, this does not depend on which other tools there are.
    pub fn qualified_name(&self) -> String {
        format!("{}_{}", self.server.as_deref().unwrap_or("local"), self.name)
    }

    pub fn is_for_client(&self) -> bool {
        self.handler.is_none()
    }

    pub fn submit_to(&self) -> Option<&str> {
        match &self.drawing {
            Some(Drawing::Input { submit_to, .. }) => submit_to.as_deref(),
            _ => None,
        }
    }
}

impl Mounted {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn schema(&self) -> &Value {
        self.form_schema.as_ref().unwrap_or(&self.definition.schema)
    }

    fn is_offered_to(&self, context: &Context) -> bool {
        self.definition.roles.as_ref().is_none_or(|roles| roles.iter().any(|role| context.roles.contains(role)))
            && self.target.as_ref().is_none_or(|target| target.is_offered_to(context))
    }

    /// The error names each field at fault. A server whose schema cannot be compiled judges its own input, and so
    /// does a client whose schema is too costly.
    pub fn check(&self, input: &Value) -> Result<(), String> {
        let compile = || {
            jsonschema::validator_for(self.schema()).or_else(|_| jsonschema::validator_for(&simplify(self.schema())))
        };
        let Some(validator) = self.validator.get_or_init(|| compile().ok()) else { return Ok(()) };
        if self.definition.is_for_client() && !is_quick_to_check(self.schema(), input) {
            return Ok(());
        }
        describe_mistakes(validator, input, "the input")
            .map_or(Ok(()), |mistakes| Err(format!("The input is not valid: {mistakes}.")))
    }

    pub fn component(&self, call: &ToolUse, result: &ToolResult) -> Option<Component> {
        let (component, props) = match self.definition.drawing.as_ref().filter(|_| !result.is_error())? {
            Drawing::Result { component } => (component, json!({"data": result.value()})),
            Drawing::Input { component, .. } => (component, call.input.clone()),
        };
        let submit_to = self.target.as_ref().map(|target| target.name().into());
        Some(Component {
            tool_use_id: call.tool_use_id.clone(),
            component: component.clone(),
            props,
            submit_to,
            submission: None,
        })
    }
}

fn without_required(mut schema: Value) -> Value {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.shift_remove("required");
        for field in
            keywords.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut())
        {
            *field = without_required(field.take());
        }
    }
    schema
}
