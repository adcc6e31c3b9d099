//! Fits a simulator profile to the submissions of a real modem, or tests them against a profile.

mod baseline;
mod burst_model;
mod delivery;
mod drift;
mod fitted_profile;
mod percentile;
mod profile_model;
mod sample;

pub use drift::{DriftOptions, DriftReport};
pub use fitted_profile::FittedProfile;
pub use percentile::PercentileEstimate;
pub use sample::Sample;

/// The confidence of every interval in a fitted profile or a comparison.
pub const CONFIDENCE: f64 = 0.95;
