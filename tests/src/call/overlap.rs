//! Which arrays of a call share memory.

use stripmine_ir::loops::Array;

use super::build::Builder;

/// What a random call does where its recipe states no overlap.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sharing {
    #[default]
    None,
    /// Two arrays are shifted by elements or by bytes, or just touch.
    Anyhow,
    /// Two arrays of one type start at the same address.
    InPlace,
    /// As many as possible do.
    AllInPlace,
}

/// The array `guest` starts `shift` bytes after the array `host`.
pub struct Overlap {
    pub guest: usize,
    pub host: usize,
    pub shift: i64,
}

impl Builder<'_> {
    pub fn overlaps(&self, arrays: &[&Array], sizes: &[usize]) -> Result<Vec<Overlap>, String> {
        let mut overlaps = Vec::new();
        for (guest, array) in arrays.iter().enumerate() {
            let form = self.recipe.get(&array.name).and_then(|form| form.strip_prefix('@'));
            let Some(form) = form else { continue };
            let (name, elements) = form.split_once('+').unwrap_or((form, "0"));
            let host = arrays.iter().position(|host| host.name == name);
            let host = host.ok_or_else(|| format!("there is no array `{name}`"))?;
            let shift = self.number(elements)? as i64 * arrays[host].element.size() as i64;
            overlaps.push(Overlap { guest, host, shift });
        }
        if !overlaps.is_empty() {
            return Ok(overlaps);
        }
        let pairs = self.pairs(arrays);
        let alike =
            pairs.iter().filter(|&&(guest, host)| arrays[guest].element == arrays[host].element);
        let mut in_place = alike.map(|&(guest, host)| Overlap { guest, host, shift: 0 });
        match self.variation.unwrap_or_default().sharing {
            Sharing::None => {}
            Sharing::Anyhow => {
                overlaps.extend(pairs.first().map(|&pair| self.shifted(arrays, sizes, pair)))
            }
            Sharing::InPlace => overlaps.extend(in_place.next()),
            Sharing::AllInPlace => {
                for new in in_place {
                    let is_free = |old: &Overlap| {
                        ![old.guest, old.host].contains(&new.guest) && old.guest != new.host
                    };
                    if overlaps.iter().all(is_free) {
                        overlaps.push(new);
                    }
                }
            }
        }
        Ok(overlaps)
    }

    /// Each writable array with each other one, in a random order that favours those of one type and
    /// shape. Few start with a `restrict` array, as such a call only fails.
    fn pairs(&self, arrays: &[&Array]) -> Vec<(usize, usize)> {
        let all = || 0..arrays.len();
        let pairs = all().flat_map(|guest| all().map(move |host| (guest, host)));
        let mut pairs: Vec<_> =
            pairs.filter(|&(guest, host)| guest != host && arrays[guest].is_writable()).collect();
        pairs.sort_by_cached_key(|&(guest, host)| {
            let (guest, host) = (arrays[guest], arrays[host]);
            let draw = self.rng(&format!("{} {}", guest.name, host.name)).u32(..100);
            let is_restrict = guest.is_restrict() || host.is_restrict();
            let flaws = [guest.element != host.element, guest.shape != host.shape, is_restrict];
            draw + flaws.into_iter().map(|flaw| 40 * u32::from(flaw)).sum::<u32>()
        });
        pairs
    }

    fn shifted(
        &self,
        arrays: &[&Array],
        sizes: &[usize],
        (guest, host): (usize, usize),
    ) -> Overlap {
        let rng = &mut self.rng("@");
        let element = arrays[host].element.size() as i64;
        let (after, before) = (sizes[host] as i64, -(sizes[guest] as i64));
        let shift = match rng.u32(..12) {
            0 => 0,
            1..7 => element * rng.i64(-3..=3),
            7 => element * rng.i64(-40..=40),
            8 => rng.i64(-7..=7),
            9 => after - element * rng.i64(0..=1),
            10 => before + element * rng.i64(0..=1),
            _ => after / 2 / element.max(1) * element,
        };
        Overlap { guest, host, shift: shift.clamp(before, after) }
    }
}
