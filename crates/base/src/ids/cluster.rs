//! The ids that a Cluster gives out.

number! {
    /// Names one client's session with a Cluster. A Cluster that has lost its log gives the same ids out again.
    ClusterSessionId(i64)
}

number! {
    /// Names the time for which one member leads a Cluster. It rises with each election.
    LeadershipTermId(i64)
}

number! {
    /// Names a member of a Cluster.
    MemberId(i32)
}
