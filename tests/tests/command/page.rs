//! The page of `explain` and the picture of `deps`, in headless Chromium.

use serde_json::{Value, json};

use crate::support::{Folder, installed};

/// Markup in a comment reaches the source view, the graph and its tooltips.
const HOSTILE: &str =
    "/* </script><script>window.ran = 1</script><img src=x> &lt; \"' \u{1} ]]> */";

fn source() -> String {
    format!(
        "kernel wave(x: mut f32[n, m], y: mut f32[n]) {{
    for i in 1..n {{
        for j in 1..m {{
            x[i][j] = x[i][j - 1 {HOSTILE}] + x[i - 1][j - 1];
        }}
    }}
    for i in 0..n {{ if i > 0 {{ y[i] *= 2.0; }} }}
}}"
    )
}

/// Opens `name` and returns what `page.js` in it found.
fn findings(folder: &Folder, name: &str) -> Value {
    let is_root = folder.tool("id", "-u").ok().trim() == "0";
    let flags = format!(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
         --disable-component-update --disable-sync --user-data-dir=profile {} --dump-dom",
        if is_root { "--no-sandbox" } else { "" },
    );
    let address = format!("file://{}", folder.path(name).display());
    let dom = folder.command("chromium", &flags).arg(address).output().unwrap();
    let (dom, errors) =
        (String::from_utf8_lossy(&dom.stdout), String::from_utf8_lossy(&dom.stderr));
    let (_, found) = dom.split_once(r#"<script type="application/json">"#).expect(&errors);
    serde_json::from_str(found.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn the_page_works_and_source_text_stays_text() {
    if !installed("chromium") {
        return assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "CI must test the page");
    }
    let folder = Folder::new("");
    folder.write("<i>&.loop", source());
    let page = folder.stripmine("explain <i>&.loop --simd 256 --format html").ok();
    let picture = folder.stripmine("deps <i>&.loop --format svg").ok();
    let picture = json!(picture).to_string().replace('<', "\\u003c");
    let probe = include_str!("page.js");
    folder
        .write("page.html", format!("{page}<script>const picture = {picture};\n{probe}</script>"));

    let shown = HOSTILE.replace('\u{1}', "\u{fffd}");
    assert_eq!(
        findings(&folder, "page.html"),
        json!({
            "heading": "<i>&.loop",
            "injected": false,
            "external": 0,
            "line": format!("x[i][j] = x[i][j - 1 {shown}] + x[i - 1][j - 1];"),
            "notes": ["for i", "for j", "for i"],
            "lastIsVector": true,
            "litByArrow": ["x[i][j]", format!("x[i][j - 1 {shown}]"), "x[i - 1][j - 1]"],
            "litByItem": ["x[i][j]", "x[i - 1][j - 1]"],
            "litAfterwards": [],
            "iterations": 36,
            "arrows": 55,
            "tiledArrows": 2,
            "hasTiles": true,
            "hasStage": true,
            "hasAssembly": true,
            "pictureParses": true,
            "textsOutside": 0,
        })
    );
}
