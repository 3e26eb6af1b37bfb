//! An ELF object as an `asm` statement, so that the C compiler's one object holds the kernels too.
//!
//! Linking two objects into one afterwards would not work under `-flto`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use object::read::elf::{ElfFile64, ElfSection64};
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags,
    RelocationTarget, SectionKind, SymbolKind, elf,
};

type File<'a> = ElfFile64<'a, LittleEndian>;

const BYTES_PER_LINE: usize = 256;

macro_rules! named {
    ($($name:ident),*) => { [$((elf::$name, stringify!($name))),*] };
}

const X86_RELOCATIONS: [(u32, &str); 4] =
    named![R_X86_64_64, R_X86_64_PC32, R_X86_64_PLT32, R_X86_64_GOTPCREL];
const ARM_RELOCATIONS: [(u32, &str); 7] = named![
    R_AARCH64_ABS64,
    R_AARCH64_PREL32,
    R_AARCH64_CALL26,
    R_AARCH64_ADR_GOT_PAGE,
    R_AARCH64_LD64_GOT_LO12_NC,
    R_AARCH64_ADR_PREL_PG_HI21,
    R_AARCH64_ADD_ABS_LO12_NC
];

/// For each relocation that leads to a slot of the GOT, the one that leads to a slot of our own.
///
/// LLVM's assembler turns a local symbol in `.reloc` into an offset from its section. The GOT would then
/// hold the start of that section.
const DIRECT_RELOCATIONS: [(&str, &str); 3] = [
    ("R_X86_64_GOTPCREL", "R_X86_64_PC32"),
    ("R_AARCH64_ADR_GOT_PAGE", "R_AARCH64_ADR_PREL_PG_HI21"),
    ("R_AARCH64_LD64_GOT_LO12_NC", "R_AARCH64_LDST64_ABS_LO12_NC"),
];

/// What the object exports is local to the file, unless it `may_move` to another at link time. Then it is
/// hidden, and the statement may be repeated.
pub fn statement(object: &[u8], may_move: bool) -> Result<String, String> {
    let file = File::parse(object).map_err(|error| error.to_string())?;
    let first = file.symbols().find(|it| it.is_global() && it.is_definition());
    let tag =
        first.and_then(|it| it.name().ok()).ok_or("the object of its kernels exports nothing")?;
    let (lines, slots) = (vec![format!(".ifndef {tag}")], BTreeSet::new());
    let mut writer = Writer { file: &file, tag, may_move, lines, slots };
    file.sections().try_for_each(|section| writer.section(&section))?;
    writer.slots();
    writer.lines.push(".endif".to_owned());

    let mut text = " __asm__(".to_owned();
    for line in writer.lines {
        let _ = write!(text, "\"{}\\n\"", line.replace('"', "\\\""));
    }
    Ok(text + ");")
}

struct Writer<'a> {
    file: &'a File<'a>,
    /// A name that no other such statement has.
    tag: &'a str,
    may_move: bool,
    lines: Vec<String>,
    /// The symbols whose addresses the code loads.
    slots: BTreeSet<String>,
}

impl Writer<'_> {
    fn section(&mut self, section: &ElfSection64<LittleEndian>) -> Result<(), String> {
        let is_x86 = self.file.architecture() == Architecture::X86_64;
        let header = match section.kind() {
            _ if section.name() == Ok(".eh_frame") && is_x86 => ".eh_frame,\"a\",@unwind",
            _ if section.name() == Ok(".eh_frame") => ".eh_frame,\"a\",@progbits",
            SectionKind::Text => ".text.stripmine,\"ax\",@progbits",
            SectionKind::ReadOnlyData => ".rodata.stripmine,\"a\",@progbits",
            SectionKind::Data | SectionKind::UninitializedData => {
                ".data.stripmine,\"aw\",@progbits"
            }
            _ => return Ok(()),
        };
        let start = self.label(section.index().0);
        self.lines.push(format!(".pushsection {header}\\n.balign {}\\n{start}:", section.align()));

        let mut labels: BTreeMap<u64, Vec<String>> = BTreeMap::new();
        for symbol in self.file.symbols().filter(|it| it.section_index() == Some(section.index())) {
            let kind = match symbol.kind() {
                SymbolKind::Text => "function",
                SymbolKind::Data => "object",
                _ => continue,
            };
            let name = self.name(symbol.name().unwrap_or_default());
            let lines = labels.entry(symbol.address()).or_default();
            lines.extend(
                (symbol.is_global() && self.may_move)
                    .then(|| format!(".weak {name}\\n.hidden {name}")),
            );
            lines.push(format!(".type {name},@{kind}\\n.size {name},{}\\n{name}:", symbol.size()));
        }
        let mut bytes = section.data().unwrap_or_default().to_vec();
        bytes.resize(section.size() as usize, 0);
        let mut written = 0;
        for (at, lines) in labels.into_iter().chain([(section.size(), Vec::new())]) {
            for piece in bytes[written..at as usize].chunks(BYTES_PER_LINE) {
                let numbers: Vec<String> = piece.iter().map(u8::to_string).collect();
                self.lines.push(format!(".byte {}", numbers.join(",")));
            }
            self.lines.extend(lines);
            written = at as usize;
        }
        for (offset, relocation) in section.relocations() {
            let (mut kind, mut target) =
                self.relocation(&relocation, is_x86).ok_or("a relocation is unknown")?;
            if let Some(&(_, direct)) = DIRECT_RELOCATIONS.iter().find(|it| it.0 == kind) {
                self.slots.insert(target.clone());
                (kind, target) = (direct, self.slot(&target));
            }
            self.lines
                .push(format!(".reloc {start}+{offset},{kind},{target}{:+}", relocation.addend()));
        }
        self.lines.push(".popsection".to_owned());
        Ok(())
    }

    fn slots(&mut self) {
        for symbol in &self.slots {
            let header = ".pushsection .data.rel.ro.stripmine,\"aw\",@progbits\\n.balign 8";
            let slot = self.slot(symbol);
            self.lines.push(format!("{header}\\n{slot}:\\n.quad {symbol}\\n.popsection"));
        }
    }

    fn slot(&self, symbol: &str) -> String {
        format!(".L{}.slot.{symbol}", self.tag)
    }

    fn relocation(&self, relocation: &Relocation, is_x86: bool) -> Option<(&'static str, String)> {
        let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(target)) =
            (relocation.flags(), relocation.target())
        else {
            return None;
        };
        let known = if is_x86 { &X86_RELOCATIONS[..] } else { &ARM_RELOCATIONS };
        let (_, kind) = known.iter().find(|&&(number, _)| number == r_type)?;
        let symbol = self.file.symbol_by_index(target).ok()?;
        Some((
            kind,
            match symbol.kind() {
                SymbolKind::Section => self.label(symbol.section_index()?.0),
                _ if symbol.is_undefined() => symbol.name().ok()?.to_owned(),
                _ => self.name(symbol.name().ok()?),
            },
        ))
    }

    fn label(&self, section: usize) -> String {
        format!(".L{}.{section}", self.tag)
    }

    /// The helpers of the kernels have the same names in every object.
    fn name(&self, symbol: &str) -> String {
        match symbol.strip_prefix("stripmine.") {
            Some(helper) => format!("{}.{helper}", self.tag),
            None => symbol.to_owned(),
        }
    }
}
