//! The property checker: each property can fail, and a correct sender passes.

mod bench;
mod crashes;
mod delivery_claims;
mod external;
mod handset;
mod inbound;
mod mutation;
mod progress;
mod script;
mod send_delay;
