//! Which types hold every value of which others.

use super::{DataType, TimeUnit};

impl TimeUnit {
    /// How many of `finer` make one of these, if a fixed whole number does.
    pub(crate) fn ratio(&self, finer: &TimeUnit) -> Option<i128> {
        let steps = [
            ("W", 7),
            ("D", 24),
            ("h", 60),
            ("m", 60),
            ("s", 1000),
            ("ms", 1000),
            ("us", 1000),
            ("ns", 1000),
            ("ps", 1000),
            ("fs", 1000),
            ("as", 1),
        ];
        let length = |unit: &TimeUnit| {
            let base = match unit.code {
                "Y" => -12,
                "M" => -1,
                code => {
                    steps[steps.iter().position(|step| step.0 == code)?..].iter().map(|step| step.1).product()
                }
            };
            Some(base * i128::from(unit.scale))
        };
        // Months have no length in seconds; giving them the other sign keeps the two families apart.
        let (ours, theirs) = (length(self)?, length(finer)?);
        (ours % theirs == 0 && ours / theirs > 0).then_some(ours / theirs)
    }
}

impl DataType {
    /// Whether every value of `other` has an exact counterpart in this type.
    pub(crate) fn holds(&self, other: &DataType) -> bool {
        use DataType::*;
        let digits = |dtype: &DataType| match dtype {
            Float16 => Some(11),
            Float32 | Complex64 => Some(24),
            Float64 | Complex128 => Some(53),
            _ => None,
        };
        match (self, other) {
            _ if self == other => true,
            (FixedBytes(ours), FixedBytes(theirs)) | (FixedString(ours), FixedString(theirs)) => {
                ours >= theirs
            }
            (DateTime(ours), DateTime(theirs)) | (TimeDelta(ours), TimeDelta(theirs)) => {
                theirs.ratio(ours).is_some()
            }
            (_, Bool) => self.is_real() || digits(self).is_some(),
            (_, Complex64 | Complex128) => *self == Complex128,
            _ => match (self.integer_range(), other.integer_range()) {
                (Some(ours), Some(theirs)) => ours.contains(theirs.start()) && ours.contains(theirs.end()),
                (None, Some(theirs)) => digits(self).is_some_and(|digits| *theirs.end() < 1 << digits),
                (_, None) => digits(other).is_some() && digits(self) >= digits(other),
            },
        }
    }
}
