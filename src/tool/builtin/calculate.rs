//! Arithmetic, by recursive descent with a limit on depth.

use std::f64::consts;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    protocol::{Error, Scope},
    tool::Tool,
};

/// The parser is recursive, so this bounds its stack.
const MAX_DEPTH: usize = 100;
/// Every whole number up to here is exact in an `f64`.
const LARGEST_EXACT: f64 = (1u64 << 53) as f64;

pub struct Calculator;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// An arithmetic expression, such as (2 + 3) * sqrt(16)
    expression: String,
}

#[async_trait]
impl Tool for Calculator {
    type Input = Input;

    fn name(&self) -> &str {
        "calculate"
    }

    fn description(&self) -> &str {
        "Evaluate an arithmetic expression with + - * / % ^, brackets and functions such as sqrt."
    }

    fn is_read_only(&self) -> bool {
        true
    }

    async fn call(&self, Input { expression }: Input, _: &Scope) -> Result<Value, Error> {
        let result = evaluate(&expression).map_err(|error| format!("The expression cannot be evaluated: {error}."))?;
        let is_whole = result.fract() == 0.0 && result.abs() <= LARGEST_EXACT;
        Ok(json!({"result": if is_whole { json!(result as i64) } else { json!(result) }}))
    }
}

/// Gives a finite number.
pub fn evaluate(expression: &str) -> Result<f64, String> {
    let mut parser = Parser { rest: expression, depth: 0 };
    let value = parser.sum()?;
    if parser.rest.trim_start().is_empty() { Ok(value) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Result<f64, String> {
        let mut value = self.product()?;
        while let Some(operator) = self.take(&["+", "-", "−"]) {
            let term = self.product()?;
            value = finite(if operator == "+" { value + term } else { value - term })?;
        }
        Ok(value)
    }

    fn product(&mut self) -> Result<f64, String> {
        let mut value = self.signed()?;
        while let Some(operator) = self.take(&["*", "×", "/", "÷", "%"]) {
            value = finite(match (operator, self.signed()?) {
                ("*" | "×", factor) => value * factor,
                (_, 0.0) => return Err("division by zero".into()),
                ("%", divisor) => value % divisor,
                (_, divisor) => value / divisor,
            })?;
        }
        Ok(value)
    }

    /// A sign binds less tightly than a power: `-3^2` is -9. All recursion passes through here.
    fn signed(&mut self) -> Result<f64, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
        }
        let value = match self.take(&["+", "-", "−"]) {
            Some("+") => self.signed()?,
            Some(_) => -self.signed()?,
            None => {
                let base = self.operand()?;
                if self.take(&["^", "**"]).is_some() { base.powf(self.signed()?) } else { base }
            }
        };
        self.depth -= 1;
        finite(value)
    }

    fn operand(&mut self) -> Result<f64, String> {
        if self.take(&["("]).is_some() {
            let value = self.sum()?;
            return self.take(&[")"]).map(|_| value).ok_or_else(|| self.unexpected());
        }
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return self.number();
        }
        let name = self.take_while(char::is_alphanumeric).to_lowercase();
        if name.is_empty() {
            return Err(self.unexpected());
        }
        let mut arguments = Vec::new();
        if self.take(&["("]).is_some() {
            loop {
                arguments.push(self.sum()?);
                if self.take(&[",", ")"]).ok_or_else(|| self.unexpected())? == ")" {
                    break;
                }
            }
        }
        let unknown =
            || format!("there is no function or constant {name:.20} that takes {} arguments", arguments.len());
        finite(apply(&name, &arguments).ok_or_else(unknown)?)
    }

    fn number(&mut self) -> Result<f64, String> {
        let start = self.rest;
        self.take_while(|c| c.is_ascii_digit() || c == '.');
        if let Some(exponent) = self.rest.strip_prefix(['e', 'E']) {
            self.rest = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            self.take_while(|c| c.is_ascii_digit());
        }
        let digits = &start[..start.len() - self.rest.len()];
        finite(digits.parse().map_err(|_| format!("{digits:.20} is not a number"))?)
    }

    fn take(&mut self, symbols: &[&'static str]) -> Option<&'static str> {
        self.rest = self.rest.trim_start();
        let symbol = symbols.iter().find(|symbol| self.rest.starts_with(**symbol))?;
        self.rest = &self.rest[symbol.len()..];
        Some(symbol)
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn unexpected(&self) -> String {
        match self.rest.trim_start().chars().next() {
            Some(found) => format!("{found:?} is out of place"),
            None => "it ends too early".into(),
        }
    }
}

fn finite(value: f64) -> Result<f64, String> {
    if value.is_finite() { Ok(value) } else { Err("the result is too large, or not a real number".into()) }
}

fn apply(name: &str, arguments: &[f64]) -> Option<f64> {
    Some(match (name, arguments) {
        ("pi" | "π", []) => consts::PI,
        ("e", []) => consts::E,
        ("tau", []) => consts::TAU,
        ("sqrt", [x]) => x.sqrt(),
        ("cbrt", [x]) => x.cbrt(),
        ("abs", [x]) => x.abs(),
        ("exp", [x]) => x.exp(),
        ("ln" | "log", [x]) => x.ln(),
        ("log10", [x]) => x.log10(),
        ("log2", [x]) => x.log2(),
        ("log", [x, base]) => x.log(*base),
        ("pow", [x, y]) => x.powf(*y),
        ("sin", [x]) => x.sin(),
        ("cos", [x]) => x.cos(),
        ("tan", [x]) => x.tan(),
        ("asin", [x]) => x.asin(),
        ("acos", [x]) => x.acos(),
        ("atan", [x]) => x.atan(),
        ("atan2", [y, x]) => y.atan2(*x),
        ("sinh", [x]) => x.sinh(),
        ("cosh", [x]) => x.cosh(),
        ("tanh", [x]) => x.tanh(),
        ("floor", [x]) => x.floor(),
        ("ceil", [x]) => x.ceil(),
        ("trunc", [x]) => x.trunc(),
        ("round", [x]) => x.round(),
        ("round", [x, places]) => (x * 10f64.powf(places.trunc())).round() / 10f64.powf(places.trunc()),
        ("min", _) => arguments.iter().copied().reduce(f64::min)?,
        ("max", _) => arguments.iter().copied().reduce(f64::max)?,
        _ => return None,
    })
}
