//! The `NAME=FORM` words that describe calls. `cases/README.md` lists the forms.

#[derive(Clone, Debug, Default)]
pub struct Recipe(Vec<(String, String)>);

impl Recipe {
    pub fn parse(text: &str) -> Result<Recipe, String> {
        let word = |word: &str| match word.split_once('=') {
            Some((name, form)) => Ok((name.to_owned(), form.replace(['[', ']'], ""))),
            None => Err(format!("expected NAME=FORM, found `{word}`")),
        };
        text.split_whitespace().map(word).collect::<Result<_, _>>().map(Recipe)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, form)| (name.as_str(), form.as_str()))
    }
}
