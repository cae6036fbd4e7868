//! Derives `Display` and `FromStr` from the serde names of an enum's variants.

/// Implements `Display` through `Serialize`.
#[macro_export]
macro_rules! display_as_in_json {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
    )+};
}

/// Implements `FromStr` through `Deserialize`.
#[macro_export]
macro_rules! parse_as_in_json {
    ($($name:ty),+) => {$(
        impl std::str::FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(name))
            }
        }
    )+};
}
