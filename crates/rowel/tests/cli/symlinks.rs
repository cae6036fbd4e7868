//! Settings and skills that are symbolic links.

use std::os::unix::fs::symlink;

use rowel_testkit::TempHome;

use crate::shell::RowelRunner;

fn create_dangling_link(temp_home: &TempHome, path: &str, target: &str) {
    let link = temp_home.write_file(path, "");
    std::fs::remove_file(&link).unwrap();
    symlink(temp_home.home.join(target), link).unwrap();
}

#[test]
fn init_creates_target_of_dangling_settings_symlink() {
    let temp_home = TempHome::new();
    create_dangling_link(
        &temp_home,
        ".config/rowel/config.toml",
        "dotfiles/rowel.toml",
    );
    temp_home.run_rowel("init").expect_success();
    assert!(
        temp_home
            .home
            .join(".config/rowel/config.toml")
            .is_symlink()
    );
    assert_ne!(temp_home.read_file("dotfiles/rowel.toml"), "");
}

#[test]
fn skill_install_follows_symlink_only_to_markdown_file() {
    let temp_home = TempHome::new();
    create_dangling_link(
        &temp_home,
        ".claude/skills/rowel-plan/SKILL.md",
        "dotfiles/plan.md",
    );
    create_dangling_link(
        &temp_home,
        ".claude/skills/rowel-history/SKILL.md",
        ".profile",
    );
    temp_home.run_rowel("skills install").expect_success();
    assert!(
        temp_home
            .read_file("dotfiles/plan.md")
            .contains("Installed by rowel")
    );
    assert!(!temp_home.home.join(".profile").exists());
}
