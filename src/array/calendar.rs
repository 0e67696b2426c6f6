//! CF time units, such as `days since 1850-01-01`, in every CF calendar.

use std::fmt;

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// From coarsest to finest: nanoseconds per tick, then the names, of which the first is the one we write.
const TICKS: [(i128, &[&str]); 7] = [
    (DAY, &["days", "day", "d"]),
    (3600 * SECOND, &["hours", "hour", "hrs", "hr", "h"]),
    (60 * SECOND, &["minutes", "minute", "mins", "min"]),
    (SECOND, &["seconds", "second", "secs", "sec", "s"]),
    (1_000_000, &["milliseconds", "millisecond", "millisecs", "millisec", "msecs", "msec", "ms"]),
    (1_000, &["microseconds", "microsecond", "microsecs", "microsec", "us"]),
    (1, &["nanoseconds", "nanosecond", "ns"]),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Calendar {
    /// Julian until 4 October 1582, and Gregorian from the next day, 15 October.
    Standard,
    ProlepticGregorian,
    Julian,
    NoLeap,
    AllLeap,
    Days360,
    Other(String),
}

impl Calendar {
    pub(crate) fn named(name: Option<&str>) -> Self {
        match name.unwrap_or("standard").trim().to_lowercase().as_str() {
            "standard" | "gregorian" => Self::Standard,
            "proleptic_gregorian" => Self::ProlepticGregorian,
            "julian" => Self::Julian,
            "noleap" | "365_day" => Self::NoLeap,
            "all_leap" | "366_day" => Self::AllLeap,
            "360_day" => Self::Days360,
            other => Self::Other(other.into()),
        }
    }

    /// Days from a fixed day to the date, if the calendar has it.
    fn day_number(&self, year: i128, month: i128, day: i128) -> Option<i128> {
        let gregorian = match self {
            Self::Standard if ((1582, 10, 5)..(1582, 10, 15)).contains(&(year, month, day)) => return None,
            Self::Standard => (year, month, day) >= (1582, 10, 15),
            other => *other == Self::ProlepticGregorian,
        };
        // The historical calendars go from 1 BC straight to AD 1.
        let year = if matches!(self, Self::Standard | Self::Julian) && year < 0 { year + 1 } else { year };
        let leap_days_through = |year: i128| match self {
            Self::NoLeap => 0,
            Self::AllLeap => year,
            _ if gregorian => year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400) + 2,
            _ => year.div_euclid(4),
        };
        let february = 28 + leap_days_through(year) - leap_days_through(year - 1);
        let (lengths, before_year) = match self {
            Self::Other(_) => return None,
            Self::Days360 => ([30; 12], 360 * year),
            _ => (
                [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31],
                365 * year + leap_days_through(year - 1),
            ),
        };
        let (earlier, later) = lengths.split_at_checked(usize::try_from(month - 1).ok()?)?;
        (1..=*later.first()?).contains(&day).then(|| before_year + earlier.iter().sum::<i128>() + day)
    }
}

/// A `units` attribute of the form `<tick> since <epoch>`.
#[derive(Clone, Debug)]
pub(crate) struct TimeUnits {
    text: String,
    /// Nanoseconds per tick, and from a fixed instant to the epoch; absent if we cannot tell them.
    scale: Option<(i128, i128)>,
}

impl TimeUnits {
    pub(crate) fn parse(text: &str, calendar: &Calendar) -> Option<Self> {
        let lower = text.to_ascii_lowercase();
        let (tick, epoch) = lower.split_once(" since ")?;
        let tick = match (tick.trim(), calendar) {
            ("months" | "month", Calendar::Days360) => Some(30 * DAY),
            ("common_years" | "common_year", Calendar::NoLeap) => Some(365 * DAY),
            (name, _) => TICKS.iter().find(|(_, names)| names.contains(&name)).map(|&(tick, _)| tick),
        };
        Some(Self { text: text.into(), scale: tick.zip(parse_epoch(epoch.trim(), calendar)) })
    }

    /// Units of a duration, which are a tick alone.
    pub(crate) fn duration(text: &str) -> Option<Self> {
        let (tick, _) = TICKS.iter().find(|(_, names)| names[0] == text)?;
        Some(Self { text: text.into(), scale: Some((*tick, 0)) })
    }

    /// What follows the tick: nothing, for a duration.
    fn since(&self) -> &str {
        self.text.to_ascii_lowercase().find(" since ").map_or("", |at| &self.text[at..])
    }

    /// Units with the first one's epoch, and the coarsest tick in which every one of `all` is whole.
    pub(crate) fn common(all: &[&TimeUnits]) -> Option<Self> {
        let scales: Vec<_> = all.iter().map(|units| units.scale).collect::<Option<_>>()?;
        let epoch = scales.first()?.1;
        let suits =
            |tick: i128| scales.iter().all(|&(own, start)| own % tick == 0 && (start - epoch) % tick == 0);
        let (tick, names) = TICKS.iter().find(|(tick, _)| suits(*tick))?;
        let alike = all.iter().all(|units| units.since().is_empty() == all[0].since().is_empty());
        alike.then(|| Self { text: format!("{}{}", names[0], all[0].since()), scale: Some((*tick, epoch)) })
    }

    /// The whole numbers `(factor, shift)` that make `value * factor + shift` the same instant in `target`.
    pub(crate) fn rebasing(&self, target: &TimeUnits) -> Option<(i128, i128)> {
        let ((tick, epoch), (new_tick, new_epoch)) = self.scale.zip(target.scale)?;
        let shift = epoch - new_epoch;
        (tick % new_tick == 0 && shift % new_tick == 0).then_some((tick / new_tick, shift / new_tick))
    }
}

impl PartialEq for TimeUnits {
    fn eq(&self, other: &Self) -> bool {
        self.scale == other.scale && (self.scale.is_some() || self.text == other.text)
    }
}

impl fmt::Display for TimeUnits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Reads `year[-month[-day]] [hour[:minute[:second[.fraction]]]] [zone]`, in lower case.
/// The date may also be `YYYYMMDD`, and the zone is `h`, `hmm` or `h:mm`, east unless it has a minus.
fn parse_epoch(text: &str, calendar: &Calendar) -> Option<i128> {
    let text = ["utc", "gmt", "z"].iter().find_map(|zone| text.strip_suffix(zone)).unwrap_or(text).trim_end();
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |text| (-1, text));
    let (date, rest) = text.split_once([' ', 't']).unwrap_or((text, ""));
    let rest = rest.trim();
    let (time, zone) = rest.split_at(rest.find(['+', '-']).or(rest.find(' ')).unwrap_or(rest.len()));
    let [year, month, day] = match fields(&date.replace('/', "-"), '-', 1)? {
        [packed, ..] if date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit()) => {
            [packed / 10_000, packed / 100 % 100, packed % 100]
        }
        date => Some(date).filter(|&[year, ..]| year < 1_000_000)?,
    };
    let (time, fraction) = time.trim().split_once('.').unwrap_or((time.trim(), ""));
    let [hour, minute, second] = if time.is_empty() { [0; 3] } else { fields(time, ':', 0)? };
    let [nanoseconds, ..] = fields(&format!("{:0<9}", fraction.trim_end_matches('0')), ':', 0)?;
    let zone_minutes = match zone.split_at_checked(1) {
        None => 0,
        Some((sign, offset)) => {
            let [hours, minutes, _] = fields(offset.trim(), ':', 0)?;
            let minutes = if offset.trim().len() >= 3 && !offset.contains(':') {
                hours / 100 * 60 + hours % 100
            } else {
                hours * 60 + minutes
            };
            if sign == "-" { -minutes } else { minutes }
        }
    };
    let seconds = (hour * 60 + minute - zone_minutes) * 60 + second;
    let valid = hour <= 24 && minute < 60 && second <= 60 && fraction.trim_end_matches('0').len() <= 9;
    valid.then_some(calendar.day_number(sign * year, month, day)? * DAY + seconds * SECOND + nanoseconds)
}

/// One to three numbers; those left out are `default`.
fn fields(text: &str, separator: char, default: i128) -> Option<[i128; 3]> {
    let mut fields = [default; 3];
    for (n, field) in text.split(separator).enumerate() {
        *fields.get_mut(n)? = field.parse::<u32>().ok()?.into();
    }
    Some(fields)
}
