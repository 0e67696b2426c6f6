//! Row windows: the byte ranges of an uncompressed chunk that a selection needs. Pure arithmetic, with no I/O.

mod transfer;

use std::ops::Range;

pub(crate) use transfer::{Lane, Transfer};

use crate::error::Result;
use crate::grid::Coords;
use crate::limits;
use crate::select::Factor;

/// A chunk of at most this many bytes is fetched whole, since planning its windows would cost more.
pub(crate) const SMALL_CHUNK: u64 = 4096;

/// When fetching a gap is cheaper than a separate fetch, and how large one fetch may grow. Both in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    /// Ranges at most this far apart are fetched as one.
    pub max_gap: u64,
    /// Ranges are not merged beyond this length.
    pub max_len: u64,
}

impl Cost {
    /// For local files: a read call costs about as much as copying 8 KiB, and a window should stay in cache.
    pub const LOCAL: Cost = Cost { max_gap: 8 << 10, max_len: 256 << 10 };
    /// For servers, where a round trip costs at least as much as 256 KiB.
    pub const REMOTE: Cost = Cost { max_gap: 256 << 10, max_len: 8 << 20 };

    pub(crate) fn of(remote: bool) -> Self {
        if remote { Self::REMOTE } else { Self::LOCAL }
    }

    /// Extends `merged` over `next`, which starts no earlier, if one fetch is the better deal.
    #[inline]
    pub(crate) fn merge(&self, merged: &mut Range<u64>, next: &Range<u64>) -> bool {
        let worthwhile = next.end <= merged.end
            || (next.start.saturating_sub(merged.end) <= self.max_gap
                && next.end - merged.start <= self.max_len);
        if worthwhile {
            merged.end = merged.end.max(next.end);
        }
        worthwhile
    }
}

/// A transfer cut into windows, each of which is fetched in one piece.
///
/// With lanes ordered from the widest source stride to the narrowest, a window takes one item of each
/// outer lane, a group of items of the *cut* lane, and all of the inner lanes. The groups are the same
/// under every outer item, so windows are made on demand and cost no memory.
#[derive(Debug)]
pub(crate) struct Windows {
    whole: Transfer,
    cut: usize,
    groups: Groups,
    group_count: u64,
    len: u64,
    element_size: u64,
    cost: Cost,
}

#[derive(Debug)]
enum Groups {
    Even { items: u64 },
    Starts(Vec<u64>),
}

impl Windows {
    /// For what `factors` take from a chunk of `shape`, whose axes are stored in `order`.
    #[inline]
    pub(crate) fn of(
        factors: &[Factor],
        shape: &[u64],
        order: &[usize],
        element_size: u64,
        cost: Cost,
    ) -> Self {
        let whole = Transfer::new(factors, shape, order);
        if !whole.is_interleaved() {
            return Self::cut(whole, true, element_size, cost);
        }
        // Windows may then overlap, and in the wrong order each point fetches much of the chunk again.
        let cut = |by_widest| Self::cut(whole.clone(), by_widest, element_size, cost);
        std::cmp::min_by_key(cut(true), cut(false), Self::price)
    }

    /// The bytes fetched, with each fetch counted as a gap that is just worth reading.
    fn price(&self) -> u64 {
        let distinct = if let Groups::Even { .. } = self.groups { 1 } else { self.group_count };
        let spans = (0..distinct).map(|n| self.get(n).source_bytes(self.element_size));
        let each: u64 = spans
            .map(|span| (span.end - span.start).saturating_add(self.cost.max_gap))
            .fold(0, u64::saturating_add);
        each.saturating_mul(self.len / distinct)
    }

    #[inline]
    fn cut(mut whole: Transfer, points_by_widest: bool, element_size: u64, cost: Cost) -> Self {
        whole.order_by_source(points_by_widest);
        if whole.lanes.is_empty() {
            let groups = Groups::Even { items: 1 };
            return Self { whole, cut: 0, groups, group_count: 1, len: 1, element_size, cost };
        }
        let in_elements =
            Cost { max_gap: cost.max_gap / element_size, max_len: (cost.max_len / element_size).max(1) };
        let (mut cut, mut inner_len) = (whole.lanes.len() - 1, 1);
        loop {
            let lane = &whole.lanes[cut];
            let groups = group(lane, inner_len, in_elements);
            let group_count = match &groups {
                Groups::Even { items } => lane.count().div_ceil(*items),
                Groups::Starts(starts) => starts.len() as u64 - 1,
            };
            if group_count > 1 || cut == 0 {
                let len = whole.lanes[..cut].iter().map(Lane::count).product::<u64>() * group_count;
                return Self { whole, cut, groups, group_count, len, element_size, cost };
            }
            inner_len += lane.item(lane.count() - 1).0 - lane.item(0).0;
            cut -= 1;
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The byte ranges to fetch, in rising order, each with the numbers of the windows in it.
    pub(crate) fn fetches(&self) -> Result<Vec<(Range<u64>, Coords)>> {
        let mut windows = limits::with_capacity(self.len)?;
        windows.extend((0..self.len).map(|n| (self.get(n).source_bytes(self.element_size), n)));
        windows.sort_by_key(|(range, _)| range.start);
        let mut fetches = Vec::<(Range<u64>, Coords)>::new();
        for (range, n) in windows {
            if let Some((merged, members)) = fetches.last_mut()
                && self.cost.merge(merged, &range)
            {
                members.push(n);
            } else {
                fetches.push((range, smallvec::smallvec![n]));
            }
        }
        Ok(fetches)
    }

    /// The elements of the `n`th window.
    pub(crate) fn get(&self, n: u64) -> Transfer {
        let mut window = Transfer { lanes: self.whole.lanes[self.cut..].into(), ..self.whole };
        if self.len == 1 {
            return window;
        }
        let (mut outer, group) = (n / self.group_count, n % self.group_count);
        for lane in self.whole.lanes[..self.cut].iter().rev() {
            window.shift(lane.item(outer % lane.count()));
            outer /= lane.count();
        }
        window.narrow_first_lane(match &self.groups {
            Groups::Even { items } => group * items..((group + 1) * items).min(window.lanes[0].count()),
            Groups::Starts(starts) => starts[group as usize]..starts[group as usize + 1],
        });
        window
    }
}

/// Groups the items of `lane`, each `item_len` elements long, by the rule of [`Cost::merge`].
fn group(lane: &Lane, item_len: u64, cost: Cost) -> Groups {
    if let Lane::Even { count, from, .. } = *lane {
        let far_apart = from.saturating_sub(item_len) > cost.max_gap;
        let most = cost.max_len.saturating_sub(item_len).checked_div(from).map_or(count, |more| more + 1);
        return Groups::Even { items: if far_apart { 1 } else { most } };
    }
    let range = |n| lane.item(n).0..lane.item(n).0 + item_len;
    let (mut starts, mut merged) = (vec![0], range(0));
    for n in 1..lane.count() {
        if !cost.merge(&mut merged, &range(n)) {
            starts.push(n);
            merged = range(n);
        }
    }
    starts.push(lane.count());
    Groups::Starts(starts)
}
