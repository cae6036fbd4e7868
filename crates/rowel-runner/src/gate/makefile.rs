//! Finds the recipes that `make` runs for its targets.

use std::collections::BTreeSet;

struct MakefileRule<'r> {
    targets: Vec<&'r str>,
    prerequisites: Vec<&'r str>,
    recipe: Vec<&'r str>,
}

fn parse_rules(makefile: &str) -> Vec<MakefileRule<'_>> {
    let mut rules = Vec::<MakefileRule>::new();
    for line in makefile.lines() {
        if let (Some(command), Some(rule)) = (line.strip_prefix('\t'), rules.last_mut()) {
            rule.recipe
                .push(command.trim_start_matches(['@', '-', '+']));
        } else if let Some((targets, rest)) = line.split_once(':')
            && !targets.contains(['=', '#'])
            && !rest.trim_start_matches(':').starts_with('=')
        {
            let (prerequisites, command) = rest.split_once(';').unwrap_or((rest, ""));
            rules.push(MakefileRule {
                targets: targets.split_whitespace().collect(),
                prerequisites: prerequisites.split_whitespace().collect(),
                recipe: vec![command],
            });
        }
    }
    rules
}

/// Returns the recipes of `targets` and their prerequisites as one script. With no `targets`, the
/// first is used.
pub fn extract_recipes(makefile: &str, targets: &[&str]) -> String {
    let makefile = makefile.replace("\\\n", " ").replace("$(MAKE)", "make");
    let rules = parse_rules(&makefile);
    let default_target = rules
        .iter()
        .flat_map(|rule| &rule.targets)
        .find(|name| !name.starts_with('.'));
    let mut pending = Vec::from_iter(
        targets
            .iter()
            .chain(default_target.filter(|_| targets.is_empty()))
            .copied(),
    );
    let mut visited = BTreeSet::new();
    let mut commands = Vec::new();
    while let Some(target) = pending.pop() {
        if visited.insert(target) {
            for rule in rules.iter().filter(|rule| rule.targets.contains(&target)) {
                pending.extend(&rule.prerequisites);
                commands.extend(rule.recipe.iter().copied());
            }
        }
    }
    commands.join("\n")
}
