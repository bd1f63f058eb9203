//! The project's goals.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// Saved results hold their goals in this form too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Goal {
    pub about: String,
    pub workloads: Vec<String>,
    pub metric: String,
    /// The figure is a ratio to the best of these. With none, it is the metric itself.
    #[serde(default)]
    pub against: Vec<String>,
    #[serde(default)]
    pub over: Over,
    /// It is among the README's figures, which `--quick` measures and a summary puts first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub headline: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_most: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_least: Option<f64>,
}

/// How several rows make one figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Over {
    #[default]
    Mean,
    Worst,
}

impl Goal {
    pub fn check(&self) -> Result<()> {
        let one_limit = self.at_most.is_some() != self.at_least.is_some();
        ensure!(
            one_limit,
            "goal `{}` needs one of at_most and at_least",
            self.about
        );
        Ok(())
    }

    pub fn is_ceiling(&self) -> bool {
        self.at_most.is_some()
    }

    pub fn limit(&self) -> f64 {
        let limit = self.at_most.or(self.at_least);
        limit.expect("a goal is checked when it is read")
    }
}
