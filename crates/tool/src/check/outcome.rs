//! How one check went.

/// The result of one check. The text of a warning or a failure says what to do.
pub enum Outcome {
    Ok(String),
    Warning(String),
    Failed(String),
}

impl Outcome {
    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    pub fn parts(&self) -> [&str; 2] {
        match self {
            Self::Ok(detail) => ["ok", detail],
            Self::Warning(detail) => ["warning", detail],
            Self::Failed(detail) => ["failed", detail],
        }
    }
}
