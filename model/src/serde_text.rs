//! Lets serde carry a value as the text that users see.

/// Gives types with `Display` and `FromStr` what `#[serde(into = "String", try_from = "String")]` needs.
macro_rules! serde_as_text {
    ($($name:ty),+) => {$(
        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = <$name as std::str::FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    )+};
}

pub(crate) use serde_as_text;
