//! The console's files, which are part of the binary.

pub(crate) const PAGE: &str = include_str!("web/index.html");

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "api.js",
    "dom.js",
    "filter-box.js",
    "format.js",
    "icon.svg",
    "main.js",
    "pages/documents.js",
    "pages/network.js",
    "pages/overview.js",
    "pages/results.js",
    "pages/sign-in.js",
    "pages/subscription.js",
    "pages/subscriptions.js",
    "pages/tail.js",
    "pages/views.js",
    "pictures/chart.js",
    "pictures/flow.js",
    "pictures/map.js",
    "rules/database.js",
    "rules/draft.js",
    "rules/list.js",
    "rules/login.js",
    "rules/rule-form.js",
    "rules/trial.js",
    "rules/type-form.js",
    "session.js",
    "styles/controls.css",
    "styles/layout.css",
    "styles/pictures.css",
    "styles/theme.css",
    "widgets.js",
];

/// The media type and the text of a file that the page loads.
pub(crate) fn file(name: &str) -> Option<(&'static str, &'static str)> {
    let (_, text) = FILES.iter().find(|(known, _)| *known == name)?;
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((media_type, text))
}
