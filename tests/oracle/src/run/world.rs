//! The model beside a server: its state, and which real etag each of its own stands for.

use std::collections::BTreeMap;

use crate::case::Call;
use crate::model::{ETAG_PREFIX, Expected, Model, OMIT_SUFFIX, Unspecified};
use crate::schema::Schema;
use crate::value::Value;

/// A response, or the reason for a refusal.
pub type Answer = Result<Value, String>;

#[derive(Debug, Clone, PartialEq)]
pub struct World {
    pub model: Model,
    real_etags: BTreeMap<String, String>,
    model_etags: BTreeMap<String, String>,
    /// What the server puts after the etag of a partial item.
    omit_suffix: String,
}

/// What the model made of an answer.
pub struct Verdict {
    pub expected: Expected,
    /// With the model's etags.
    pub answer: Answer,
    pub agrees: bool,
}

fn split(etag: &str) -> (&str, &str) {
    etag.split_at(etag.find(OMIT_SUFFIX).unwrap_or(etag.len()))
}

impl World {
    pub fn new(model: Model) -> Self {
        Self { model, real_etags: BTreeMap::new(), model_etags: BTreeMap::new(), omit_suffix: String::new() }
    }

    /// A request as it is sent. An etag that no response has shown becomes one that was never valid.
    pub fn to_real(&self, request: &Value) -> Value {
        change_texts(request, |text| {
            let (etag, suffix) = split(text);
            let suffix = if suffix.is_empty() { "" } else { &self.omit_suffix };
            let real = self.real_etags.get(etag).map_or("unseen", String::as_str);
            format!("{}{suffix}", if etag.starts_with(ETAG_PREFIX) { real } else { etag })
        })
    }

    /// The call as the model must judge it, given what was sent for it.
    pub fn as_sent(&self, call: &Call, sent: &Value) -> Call {
        let mut partial = Vec::new();
        change_texts(&call.request, |text| {
            partial.push(text.ends_with(OMIT_SUFFIX));
            String::new()
        });
        let mut partial = partial.into_iter();
        let request = change_texts(sent, |text| {
            let suffix = if partial.next() == Some(true) { OMIT_SUFFIX } else { "" };
            format!("{}{suffix}", self.to_model(text))
        });
        Call { request, ..*call }
    }

    fn to_model<'a>(&'a self, text: &'a str) -> &'a str {
        let (etag, _) = split(text);
        self.model_etags.get(etag).map_or(etag, String::as_str)
    }

    /// Compares an answer with the model's, and takes over its changes if it is the same.
    pub fn judge(&mut self, schema: &Schema, call: &Call, answer: &Answer) -> Result<Verdict, Unspecified> {
        let mut expected = self.model.evaluate(schema, call)?;
        let response = match answer {
            Ok(response) => response,
            Err(reason) => {
                let agrees = expected.refusals.contains(&reason.as_str());
                return Ok(Verdict { expected, answer: answer.clone(), agrees });
            }
        };
        // The suffix is judged only by what it does when it is sent back.
        expected.response = expected.response.map(|response| change_texts(&response, |text| split(text).0.into()));
        if let Some(expected) = &expected.response {
            self.learn(expected, response);
        }
        let response = change_texts(response, |text| self.to_model(text).into());
        let agrees = expected.response.as_ref() == Some(&response);
        if agrees {
            self.model.commit(std::mem::take(&mut expected.changes));
        }
        Ok(Verdict { expected, answer: Ok(response), agrees })
    }

    /// Pairs the etags that both sides show for the first time. One that the server repeats stays unpaired.
    fn learn(&mut self, expected: &Value, actual: &Value) {
        match (expected, actual) {
            (Value::List(expected), Value::List(actual)) => {
                expected.iter().zip(actual).for_each(|(expected, actual)| self.learn(expected, actual));
            }
            (Value::Map(expected), Value::Map(actual)) => {
                for (name, expected) in expected {
                    actual.get(name).into_iter().for_each(|actual| self.learn(expected, actual));
                }
            }
            (Value::Text(own), Value::Text(text)) => {
                let (real, suffix) = split(text);
                if !suffix.is_empty() {
                    self.omit_suffix = suffix.into();
                }
                let is_new = |real| !matches!(real, "none" | "planted") && !self.model_etags.contains_key(real);
                if own.starts_with(ETAG_PREFIX) && !self.real_etags.contains_key(own) && is_new(real) {
                    self.real_etags.insert(own.clone(), real.into());
                    self.model_etags.insert(real.into(), own.clone());
                }
            }
            _ => {}
        }
    }
}

fn change_texts(value: &Value, mut change: impl FnMut(&str) -> String) -> Value {
    let mut value = value.clone();
    value.change_scalars(&mut |scalar| {
        if let Value::Text(text) = scalar {
            *text = change(text);
        }
    });
    value
}
