//! Whole-system tests of Tidings, and the harness that starts their servers.
