//! The properties that a sender is checked against.

use enumset::{EnumSet, EnumSetType};

use crate::base::parse::named_enum;

named_enum! {
    /// A condition that a sender must satisfy.
    // The HTML report shows the doc comment of each variant.
    #[derive(EnumSetType, strum::EnumMessage)]
    #[enumset(no_super_impls, no_ops, serialize_repr = "list")]
    pub enum Property as "property" {
        /// Every message reaches a state once faults stop.
        Settled,
        /// A message reported sent is in the network, every part.
        NoFalseSent,
        /// A message reported failed has a part that the network lacks.
        NoFalseFailure,
        /// A part whose success was reported within the timeout is not submitted again.
        NoResend,
        /// All that arrives is a queued message or part of one, unchanged.
        Intact,
        /// No message gets more attempts than the sender declares.
        AttemptCap,
        /// Messages are attempted in queue order, and a retry goes to the back of the queue.
        Fifo,
        /// Declared PDU lengths are correct, and nothing is written while a result is pending.
        Protocol,
        /// The network accepts no part twice. It is enforced only if required.
        AtMostOnce,
        /// A message reported sent arrives, as loop-back or a delivery report shows. It is enforced only if required.
        Delivered,
        /// A message that meets no fault, while no lasting fault is in effect, reaches the network.
        Progress,
        /// A message that the sender had queued before a crash still gets a verdict.
        NoLoss,
        /// An inbound message that has a `reply` pattern gets exactly one matching reply.
        ReplyOnce,
        /// A sender that reports inbound messages reports each of them once, unchanged.
        ReceiveOnce,
        /// A claim that a message was or was not delivered agrees with the network.
        NoFalseDelivered,
        /// The network has each message within `--max-send-delay`, not counting lasting faults.
        SendDelay,
    }
}

/// A set of properties, serialized as a list of their names.
pub type Properties = EnumSet<Property>;
