//! `stripmine deps` and `stripmine explain`

use std::fmt::Display;
use std::path::PathBuf;

use crate::raw::Plan;
use crate::report::{self, Dependences, Explanation, Section};
use clap::ValueEnum;
use stripmine_ir::loops::interpret::Argument;
use stripmine_ir::loops::print;
use stripmine_ir::vector::Convention;

use crate::{Program, Signature};

use crate::command::arguments::{Defaults, Inputs};
use crate::command::failure::Result;
use crate::command::input::{self, Input, plan_all};
use crate::command::output;

#[derive(clap::Args)]
pub struct Deps {
    /// [default: the one that the extension of -o names, or text]
    #[arg(long)]
    format: Option<GraphFormat>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, ValueEnum)]
enum GraphFormat {
    Text,
    Json,
    Dot,
    Svg,
}

#[derive(clap::Args)]
pub struct Explain {
    /// [default: the one that the extension of -o names, or text]
    #[arg(long)]
    format: Option<ExplanationFormat>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Add each loop's passes and accesses, why a pass declined, and the guards
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ExplanationFormat {
    Text,
    Json,
    Html,
}

impl Deps {
    pub fn execute(mut self) -> Result<()> {
        self.input.is_for_reports = true;
        self.input.refuse_to_replace(&self.output)?;
        let program = self.input.load()?;
        input::warn(&program);
        let kernels = program.kernels().iter();
        let graphs: Vec<_> =
            kernels.map(|kernel| Dependences::new(program.source(), kernel)).collect();
        let format = output::format(self.format, self.output.as_deref());
        let text = match format.unwrap_or(GraphFormat::Text) {
            GraphFormat::Text => paragraphs(&graphs, false),
            GraphFormat::Json => report::dependences_json(&graphs),
            GraphFormat::Dot => report::dependences_dot(&graphs),
            GraphFormat::Svg => report::dependences_svg(&graphs),
        };
        output::write(self.output.as_deref(), text)
    }
}

impl Explain {
    pub fn execute(mut self) -> Result<()> {
        self.input.is_for_reports = true;
        self.input.refuse_to_replace(&self.output)?;
        let format =
            output::format(self.format, self.output.as_deref()).unwrap_or(ExplanationFormat::Text);
        let is_page = format == ExplanationFormat::Html;
        let (program, omissions) = self.input.load_quietly()?;
        let program = program.with_options(|options| options.keep_snapshots(is_page));
        let mut plans = plan_all(&program, Convention::Frame)?;
        plans.iter_mut().try_for_each(Plan::complete)?;
        let call = self.inputs.are_given().then(|| self.arguments(&program)).transpose()?;
        let explain = |plan: &Plan| match &call {
            Some(arguments) => plan.explanation_of_call(arguments),
            None => plan.explanation(),
        };
        let paragraphs = |explanations: &[Explanation]| paragraphs(explanations, self.verbose);
        let explanations = || plans.iter().map(explain).collect::<Vec<_>>();
        let source = program.source();
        let text = match (format, omissions) {
            (ExplanationFormat::Text, None) => paragraphs(&explanations()),
            (ExplanationFormat::Json, None) => report::explanations_json(&explanations()),
            (ExplanationFormat::Text, Some(omissions)) => {
                let explanations = explanations();
                let gap = if explanations.is_empty() { "" } else { "\n" };
                paragraphs(&explanations) + gap + &omissions.text(source, &explanations)
            }
            (ExplanationFormat::Json, Some(omissions)) => {
                let explanations = explanations();
                omissions.add_to_json(
                    source,
                    &explanations,
                    &report::explanations_json(&explanations),
                )
            }
            (ExplanationFormat::Html, omissions) => {
                omissions.inspect(|omissions| omissions.note(source));
                let sections = plans.iter().map(|plan| section(plan, explain(plan)));
                report::page(source, &sections.collect::<Result<Vec<_>>>()?)
            }
        };
        output::write(self.output.as_deref(), text)
    }

    /// Those of the call which the command line describes. The contents of its arrays do not matter.
    fn arguments(&self, program: &Program) -> Result<Vec<Argument>> {
        let kernel = program.only_kernel()?;
        let (signature, mut inputs) = (Signature::new(kernel), self.inputs.clone());
        inputs.random = true;
        inputs.arguments(&signature, &Defaults::of(kernel, program.source())?)
    }
}

fn paragraphs(kernels: &[impl Display], verbose: bool) -> String {
    let texts = kernels.iter().map(|it| if verbose { format!("{it:#}") } else { it.to_string() });
    texts.collect::<Vec<_>>().join("\n")
}

fn section(plan: &Plan, explanation: Explanation) -> Result<Section> {
    let stages = plan.optimized.snapshots.iter().map(|snapshot| {
        (snapshot.pass.to_owned(), print::kernel(&plan.optimized.snapshot_to_kernel(snapshot)))
    });
    Ok(Section {
        origin: plan.kernel.span,
        explanation,
        dependences: Dependences::new(&plan.source, &plan.kernel),
        stages: stages.collect(),
        assembly: stripmine_jit::assembly(&plan.lowered.module, &plan.target)?,
    })
}
