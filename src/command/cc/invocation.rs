//! The command line of gcc or clang, and the other command lines that are made from it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::response;

/// In these lists a `*` at the end stands for any text.
///
/// The options whose value is the next argument.
const WITH_VALUE: &str = "-o -x -I -D -U -A -B -L -l -T -u -z -e -include -include-pch -imacros \
    -isystem -iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore -isysroot -imultilib -MF -MT \
    -MQ -Xlinker -Xassembler -Xpreprocessor --param --sysroot -specs -target -arch -gcc-toolchain \
    --config -ivfsoverlay";

const FOR_PREPROCESSOR: &str = "-I* -D* -U* -A* -include* -imacros* -isystem* -iquote* -idirafter* \
    -iprefix* -iwithprefix* -nostdinc -undef -Wp,* -Xpreprocessor -H -trigraphs";

const FOR_DEPENDENCIES: &str = "-MD -MMD -MF* -MT* -MQ* -MP -Wp,-MD,* -Wp,-MMD,*";

const FOR_LINKER: &str = "-l* -L* -Wl,* -Xlinker -T* -u -z -e";

/// The options with which no object is made, or with which the compiler says or writes more than a check
/// of the syntax would.
const OTHER_JOBS: &str = "-E -S -M -MM -MJ* -fsyntax-only -### -v --version --help* --analyze \
    --compile --output* --language* --preprocess --assemble --write-* --save-temps* -emit-* \
    -save-temps* -dump* -aux-info -wrapper -Xclang -mllvm -fplugin* -fpass-plugin* -fdump-* -fopt-info* \
    -Rpass* -fsave-optimization-record* -fstack-usage -fcallgraph-info* -ftime-* -fanalyzer \
    -gsplit-dwarf* --serialize-diagnostics -fdiagnostics-format=* -Wstack-usage=* -Wframe-larger-than* \
    -P -C -CC -traditional* -fpreprocessed -fdirectives-only -frewrite-includes -fmodules \
    -finput-charset=*";

/// The options that change what C means, or what code may do, in a way that kernels do not follow.
const OTHER_MEANINGS: &str = "-fsanitize* -ftrapv -frounding-math -ftrapping-math -fsignaling-nans \
    -ffp-model=strict -ffp-exception-behavior=* -ffp-eval-method=* -fdenormal-fp-math* \
    -fsingle-precision-constant -fshort-enums -fpack-struct* -fsso-struct=* -mms-bitfields \
    -fexec-charset=* -fno-builtin* -ffreestanding -fnon-call-exceptions -fopenacc -fopenmp-targets=* \
    -fprofile-* -fcs-profile-* -fauto-profile* -ftest-coverage --coverage -fcoverage-* -pg \
    -finstrument-functions* -fsplit-stack -ffixed-* -fcall-* -fleading-underscore -fno-tree-vectorize \
    -fno-tree-loop-vectorize -fno-vectorize -mgeneral-regs-only -msoft-float -mno-sse* -mno-avx \
    -mno-avx2 -mno-red-zone -mabi=* -mcmodel=kernel -mcmodel=large -mbranch-protection=* \
    -mindirect-branch* -mfunction-return* -mretpoline* -mpreferred-stack-boundary=* \
    -mstack-alignment=*";

/// The extensions of the inputs that a compiler does not just hand to the linker, other than C.
const OTHER_SOURCES: &str =
    "C M S c++ cc cp cpp CPP cu cxx f F f90 F90 h hh hpp i ii ll bc m mm s sx";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Source,
    /// `-o`, `-c` and `-x`.
    Job,
    Preprocessor,
    Dependencies,
    Linker,
    Compiler,
}

struct Argument {
    role: Role,
    word: String,
    value: Option<String>,
}

/// One that compiles C, and perhaps links it.
pub struct Invocation {
    arguments: Vec<Argument>,
    pub has_response_file: bool,
}

fn lists(list: &str, word: &str) -> bool {
    let matches =
        |item: &str| item.strip_suffix('*').map_or(item == word, |it| word.starts_with(it));
    list.split_ascii_whitespace().any(matches)
}

impl Invocation {
    /// Fails with the reason if the command is to run as it is. That is empty if it compiles no C.
    pub fn parse(given: &[OsString]) -> Result<Invocation, String> {
        let mut words =
            response::expanded(given).ok_or("an argument cannot be read as text")?.into_iter();
        let (mut arguments, mut language, mut obstacle) = (Vec::new(), "none".to_owned(), None);
        while let Some(word) = words.next() {
            let value = lists(WITH_VALUE, &word).then(|| words.next().ok_or(String::new()));
            let value = value.transpose()?;
            let extension = Path::new(&word).extension().and_then(|it| it.to_str()).unwrap_or("");
            let role = match &word[..] {
                _ if lists(OTHER_JOBS, &word) || lists(OTHER_MEANINGS, &word) || word == "-" => {
                    obstacle.get_or_insert(format!("it has `{word}`"));
                    continue;
                }
                _ if word.starts_with("-x") => {
                    language = value.clone().unwrap_or_else(|| word[2..].to_owned());
                    Role::Job
                }
                _ if word == "-c" || word.starts_with("-o") => Role::Job,
                _ if lists(FOR_DEPENDENCIES, &word) => Role::Dependencies,
                _ if lists(FOR_PREPROCESSOR, &word) => Role::Preprocessor,
                _ if lists(FOR_LINKER, &word) => Role::Linker,
                _ if word.starts_with('-') => Role::Compiler,
                _ if language == "c" || (language == "none" && extension == "c") => Role::Source,
                _ if language == "none" && !lists(OTHER_SOURCES, extension) => Role::Linker,
                _ => {
                    obstacle.get_or_insert(format!("`{word}` is not C"));
                    continue;
                }
            };
            arguments.push(Argument { role, word, value });
        }
        let has_response_file = given.iter().any(|word| word.as_encoded_bytes().starts_with(b"@"));
        let invocation = Invocation { arguments, has_response_file };
        match obstacle {
            _ if invocation.sources().is_empty() => Err(String::new()),
            Some(obstacle) => Err(obstacle),
            None if invocation.level() < 2 => Err("it has neither `-O2` nor `-O3`".to_owned()),
            None => invocation.check_files().map(|()| invocation),
        }
    }

    fn check_files(&self) -> Result<(), String> {
        let mut objects =
            self.of(Role::Linker).map(|it| &it.word).filter(|it| !it.starts_with('-'));
        // Such a word is the value of an option that is not known here, and must stay next to it.
        if let Some(word) = objects.find(|it| !self.links() || !Path::new(it).is_file()) {
            return Err(format!("`{word}` is neither a source nor a file to link"));
        }
        let (sources, outputs) = (self.sources(), self.outputs());
        let is_stream = |path: &Path| path == "-" || path.metadata().is_ok_and(|it| !it.is_file());
        if sources.iter().map(Path::new).chain(outputs.iter().map(|it| &**it)).any(is_stream) {
            return Err("an input or an output is not a file".to_owned());
        }
        // The compiler refuses that, but could not tell from the text with kernels.
        let outputs: Vec<PathBuf> = outputs.iter().flat_map(fs::canonicalize).collect();
        match sources.iter().flat_map(fs::canonicalize).any(|it| outputs.contains(&it)) {
            true => Err("a source is also an output".to_owned()),
            false => Ok(()),
        }
    }

    fn links(&self) -> bool {
        self.of(Role::Job).all(|it| it.word != "-c")
    }

    pub fn sources(&self) -> Vec<String> {
        self.of(Role::Source).map(|it| it.word.clone()).collect()
    }

    /// The objects, or the linked file.
    pub fn outputs(&self) -> Vec<PathBuf> {
        let object =
            |source: String| Path::new(&source).with_extension("o").file_name().map(PathBuf::from);
        match self.of(Role::Job).rfind(|it| it.word.starts_with("-o")) {
            Some(named) => vec![named.value.as_deref().unwrap_or(&named.word[2..]).into()],
            None if self.links() => vec!["a.out".into()],
            None => self.sources().into_iter().filter_map(object).collect(),
        }
    }

    /// The last of the options that `list` names.
    pub fn last(&self, list: &str) -> Option<&str> {
        self.of(Role::Compiler).map(|it| it.word.as_str()).rfind(|word| lists(list, word))
    }

    /// The level of optimization for speed. Those for size and for debugging count as 1.
    pub fn level(&self) -> u32 {
        match self.last("-O*").map(|option| &option[2..]) {
            None => 0,
            Some("fast") => 3,
            Some(level) => level.parse().unwrap_or(1),
        }
    }

    /// The output has the definitions of the macros too, which tell what the other options mean.
    pub fn for_preprocessing(&self, source: &str) -> Vec<OsString> {
        let mut words = self.words(|role| matches!(role, Role::Preprocessor | Role::Compiler));
        words.extend(["-E", "-dD", "-w", "-x", "c", source].map(OsString::from));
        words
    }

    /// The same job on these files, one for each source. It writes no dependencies.
    pub fn with_preprocessed(&self, files: &[PathBuf]) -> Vec<OsString> {
        let (mut words, mut files) = (Vec::new(), files.iter());
        for argument in &self.arguments {
            match argument.role {
                Role::Source => words.extend(files.next().map(OsString::from)),
                Role::Preprocessor | Role::Dependencies => {}
                Role::Job if argument.word.starts_with("-x") => {}
                _ => words.extend(argument.words()),
            }
        }
        words
    }

    /// Gives the warnings of the front end, and writes the dependencies.
    pub fn for_checking(&self, is_clang: bool) -> Vec<OsString> {
        let mut words = self.words(|role| role != Role::Linker);
        words.push("-fsyntax-only".into());
        words.extend(is_clang.then(|| "-Qunused-arguments".into()));
        words
    }

    fn of(&self, role: Role) -> impl DoubleEndedIterator<Item = &Argument> {
        self.arguments.iter().filter(move |it| it.role == role)
    }

    fn words(&self, is_wanted: impl Fn(Role) -> bool) -> Vec<OsString> {
        self.arguments.iter().filter(|it| is_wanted(it.role)).flat_map(Argument::words).collect()
    }
}

impl Argument {
    fn words(&self) -> impl Iterator<Item = OsString> {
        [&self.word].into_iter().chain(&self.value).map(OsString::from)
    }
}
