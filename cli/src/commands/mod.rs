//! One module for each command, with its `Args` and its `run`.

pub mod adapter;
pub mod broker;
pub mod demo;
pub mod install;
pub mod uninstall;
