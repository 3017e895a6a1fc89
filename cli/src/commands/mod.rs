//! One module for each command, with its `Args` and its `run`.

pub mod adapter;
pub mod advertise;
pub mod backup;
pub mod broker;
mod broker_limits;
pub mod demo;
pub mod doctor;
pub mod documents;
pub mod explain;
pub mod health;
pub mod install;
pub mod metadata;
pub mod network;
pub mod publish;
pub mod query;
pub mod restore;
pub mod roles;
pub mod sources;
pub mod sparql;
pub mod subscribe;
pub mod subscriptions;
pub mod token;
pub mod types;
pub mod uninstall;
pub mod views;
