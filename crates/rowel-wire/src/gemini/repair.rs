//! Patches a history that contains output from another provider.

use super::{PLACEHOLDER_SIGNATURE, get_field};
use crate::TargetModel;
use crate::json::{Json, JsonPatch};

pub fn repair_history<'d>(request: Json<'d>, target: &TargetModel, patch: &mut JsonPatch<'d>) {
    let needs_signatures = target.is_gemini_3_or_later();
    for parts in request
        .get("contents")
        .iter_items()
        .map(|content| content.get("parts"))
    {
        let mut has_called = false;
        for part in parts.iter_items() {
            let signature = get_field(part, "thoughtSignature");
            let is_first_call = get_field(part, "functionCall").is_some()
                && !std::mem::replace(&mut has_called, true);
            match signature.is_some() {
                true if signature.as_raw_str() == PLACEHOLDER_SIGNATURE
                    || !target.is_foreign_signature(signature.as_raw_str()) => {}
                true if is_first_call => patch.replace_value(signature, PLACEHOLDER_SIGNATURE),
                true => patch.remove_entry(part, signature),
                false if is_first_call && needs_signatures => {
                    patch.set_member(part, "thoughtSignature", PLACEHOLDER_SIGNATURE)
                }
                false => {}
            }
        }
    }
}
