//! Subtypes. A version names its whole line of supertypes, so an event says by itself whose subscribers it reaches.

use super::{Attribute, Definition, EventType, TypeError, check_name};
use crate::diagnostic::quote;

/// The most supertypes above a type.
const MAX_SUPERTYPES: usize = 32;

impl EventType {
    /// The name of its supertype.
    pub fn extends(&self) -> Option<&str> {
        self.0.definition.extends.as_deref()
    }

    /// The names of its supertype, of that one's, and so on.
    pub fn supertypes(&self) -> impl Iterator<Item = &str> {
        self.extends().into_iter().chain(self.0.definition.ancestors.iter().map(String::as_str))
    }

    /// Its own name, then those of its supertypes: the types whose subscribers its events reach.
    #[doc(hidden)]
    pub fn line(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name()).chain(self.supertypes())
    }

    /// Whether its events reach the subscribers of the type of this name.
    #[doc(hidden)]
    pub fn is_a(&self, type_name: &str) -> bool {
        self.line().any(|name| name == type_name)
    }

    /// A subtype of this type. It has this type's attributes, then its own, and this type's key unless `key` has one.
    /// It may repeat an attribute, with the same type or a narrower one.
    ///
    /// ```
    /// # use tidings_model::{Attribute, EventType};
    /// let order = EventType::parse("Order", "id bigint", &["id"])?;
    /// let rush = order.subtype("RushOrder", Attribute::parse_list("due date")?, Vec::new())?;
    /// assert!(rush.is_a("Order") && rush.key() == ["id"]);
    /// # Ok::<(), tidings_model::TypeError>(())
    /// ```
    pub fn subtype(&self, name: &str, own: Vec<Attribute>, key: Vec<String>) -> Result<Self, TypeError> {
        // By themselves first, so that an attribute that is given twice is not taken for a repeated one.
        let own = Self::new(name, own, Vec::new())?;
        let mut attributes = self.attributes().to_vec();
        for attribute in own.attributes() {
            match self.place(attribute.name()).map(|place| &mut attributes[place]) {
                None => attributes.push(attribute.clone()),
                Some(inherited) if inherited.holds(attribute) => *inherited = attribute.clone(),
                Some(inherited) => {
                    return Err(TypeError(format!(
                        "{name} cannot make {} {}: it is {} in {}, and a subtype may only narrow it",
                        quote(attribute.name()),
                        attribute.type_name(),
                        inherited.type_name(),
                        self.name()
                    )));
                }
            }
        }
        let key = if key.is_empty() { self.key().to_vec() } else { key };
        let (extends, ancestors) = (Some(self.name().into()), self.supertypes().map(String::from).collect());
        Definition { name: name.into(), attributes, key, extends, ancestors }.try_into()
    }

    /// This definition with a supertype named, to be advertised. The broker adds what it inherits.
    #[doc(hidden)]
    pub fn extending(&self, supertype: &str) -> Result<Self, TypeError> {
        Definition { extends: Some(supertype.into()), ancestors: Vec::new(), ..self.0.definition.clone() }.try_into()
    }
}

pub(super) fn check_line(Definition { name, extends, ancestors, .. }: &Definition) -> Result<(), TypeError> {
    if extends.is_none() && !ancestors.is_empty() {
        return Err(TypeError(format!("type {name} has ancestors, but extends no type")));
    }
    if ancestors.len() >= MAX_SUPERTYPES {
        return Err(TypeError(format!("type {name} would have more than {MAX_SUPERTYPES} supertypes above it")));
    }
    let mut line = vec![name.as_str()];
    for supertype in extends.iter().chain(ancestors) {
        check_name(supertype)?;
        let again = line.contains(&supertype.as_str());
        line.push(supertype);
        if again {
            return Err(TypeError(format!("a type cannot be its own supertype: {}", line.join(" extends "))));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn subtype(of: &EventType, name: &str, attributes: &str) -> Result<EventType, TypeError> {
        of.subtype(name, Attribute::parse_list(attributes).unwrap(), Vec::new())
    }

    #[test]
    fn a_subtype_inherits_attributes_key_and_supertypes() {
        let a = EventType::parse("A", "id bigint, note text", &["id"]).unwrap();
        let b = subtype(&a, "B", "due date, id int").unwrap();
        let c = subtype(&b, "C", "").unwrap();
        let attributes =
            json!([{"name": "id", "type": "int"}, {"name": "note", "type": "text"}, {"name": "due", "type": "date"}]);
        let expected =
            json!({"name": "C", "attributes": attributes, "key": ["id"], "extends": "B", "ancestors": ["A"]});
        assert_eq!(serde_json::to_value(&c).unwrap(), expected);
        assert!(c.is_a("A") && c.is_a("C") && !a.is_a("B"));
        assert_eq!(b.subtype("C", c.attributes().to_vec(), c.key().to_vec()).unwrap(), c);
        let plain = EventType::new("C", c.attributes().to_vec(), c.key().to_vec()).unwrap();
        assert!(plain.check_replaces(&c).unwrap_err().to_string().contains("no longer extends B"));
    }

    #[test]
    fn widening_cycles_and_endless_lines_are_refused() {
        let a = EventType::parse("A", "id int", &[]).unwrap();
        let refusal = |result: Result<EventType, TypeError>| result.unwrap_err().to_string();
        assert!(refusal(subtype(&a, "B", "id bigint")).contains("only narrow"));
        assert!(refusal(subtype(&a, "B", "id int, id int")).contains("two attributes"));
        assert!(refusal(subtype(&subtype(&a, "B", "").unwrap(), "A", "")).contains("A extends B extends A"));
        let deepest = (0..32).fold(a, |above, n| subtype(&above, &format!("T{n}"), "").unwrap());
        assert!(refusal(subtype(&deepest, "Z", "")).contains("more than 32"));
    }
}
