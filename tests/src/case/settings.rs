//! The comments above a kernel.

use crate::{Machine, Recipe, Tuning};

#[derive(Clone, Default)]
pub struct Settings {
    pub arguments: Recipe,
    /// The arguments of each `run`, and what follows its arrow.
    pub runs: Vec<(Recipe, String)>,
    pub passes: Option<Vec<String>>,
    pub disabled: Vec<String>,
    pub machines: Vec<Machine>,
    pub tuning: Tuning,
    /// Whether an `@ivdep` may be false, so that each call has to show that it is not.
    pub doubts_ivdep: bool,
    pub texts: Vec<TextWish>,
    pub tolerance: Option<f64>,
    pub seed: u64,
}

#[derive(Clone)]
pub struct TextWish {
    pub in_vector_ir: bool,
    pub present: bool,
    pub text: String,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Settings, String> {
        let mut settings = Settings { machines: Machine::ALL.to_vec(), ..Settings::default() };
        for (key, value) in entries(text) {
            let names = || value.split_terminator(',').map(|name| name.trim().to_owned()).collect();
            let no_number = || format!("`{value}` is no number");
            match key {
                "args" => settings.arguments = Recipe::parse(value)?,
                "run" => {
                    let (arguments, expected) =
                        value.split_once("=>").ok_or("a `run` needs a `=>`")?;
                    settings.runs.push((Recipe::parse(arguments)?, expected.trim().to_owned()));
                }
                "passes" => settings.passes = Some(names()),
                "disable" => settings.disabled = names(),
                "targets" => settings.machines = Machine::list(value)?,
                "tuning" => settings.tuning = Tuning::parse(value)?,
                "doubt" if value == "@ivdep" => settings.doubts_ivdep = true,
                "tolerance" => settings.tolerance = Some(value.parse().map_err(|_| no_number())?),
                "seed" => settings.seed = value.parse().map_err(|_| no_number())?,
                "loop has" | "loop lacks" | "ir has" | "ir lacks" => {
                    settings.texts.push(TextWish {
                        in_vector_ir: key.starts_with("ir"),
                        present: key.ends_with("has"),
                        text: value.to_owned(),
                    })
                }
                "const" => {}
                // A misspelled key would otherwise test nothing.
                _ if key.chars().all(|c| c.is_ascii_lowercase()) => {
                    return Err(format!("`// {key}:` is no setting"));
                }
                _ => {}
            }
        }
        Ok(settings)
    }
}

/// The `const` settings of a whole file.
pub fn constants(text: &str) -> Result<Vec<(String, String)>, String> {
    let mut constants = Vec::new();
    for (_, value) in entries(text).filter(|&(key, _)| key == "const") {
        let recipe = Recipe::parse(value)?;
        constants.extend(recipe.iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
    Ok(constants)
}

fn entries(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let comments = text.lines().filter_map(|line| line.strip_prefix("// ")?.split_once(':'));
    comments.map(|(key, value)| (key, value.trim()))
}
