//! Overlays on a virtual network.
