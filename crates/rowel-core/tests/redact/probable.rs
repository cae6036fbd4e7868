use rowel_core::find_probable_secrets;

use crate::template::expand_template;

#[test]
fn probable_secrets_exclude_test_values_and_expressions() {
    for (template, expected_count) in [
        ("API_KEY = \"sk-ant-api03-<alnum:64>\"", 1),
        ("const clientSecret = '<alnum:64>';", 1),
        ("<BEGIN>\n<alnum:64>\n", 1),
        (
            "if (text.startsWith('<BEGIN>')) and so on, token: ghp_<alnum:64>",
            1,
        ),
        ("if (text.startsWith('<BEGIN>')) return true;", 0),
        ("password = \"hunter22\"", 0),
        ("clientSecret: process.env.AUTH0_S3_CLIENT_SECRET", 0),
        ("const token = 'accessTokenForUserId';", 0),
        ("CACHE_KEY = 'shop_cart_v2_2024_01'", 0),
        ("token = '<uuid>'", 0),
        ("token = base64UrlEncode256(payload)", 0),
        ("const secret = 'super-secret-value-for-tests-1';", 0),
        ("SECRET_KEY=your-<alnum:16>-key", 0),
        ("let key = \"<hex:64>\";", 0),
        ("postgres://shop:postgres@localhost/shop", 0),
    ] {
        let text = expand_template(template, 0);
        assert_eq!(find_probable_secrets(&text).len(), expected_count, "{text}");
    }
}

#[test]
fn probable_secret_excludes_its_context() {
    let token = expand_template("ghp_<alnum:64>", 0);
    assert_eq!(
        find_probable_secrets(&format!("token = \"\x1b[1m{token}\";")),
        [token]
    );
}
