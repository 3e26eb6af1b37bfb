//! Sorts the items so that each follows those that it uses, which also finds recursion.

use stripmine_ir::{Arena, Diagnostic, Span};

use crate::syntax::ast::{File, ItemId, ItemKind};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unseen,
    OnPath,
    Done,
}

pub fn sort(
    file: &File,
    uses: &Arena<ItemId, Vec<(ItemId, Span)>>,
) -> Result<Vec<ItemId>, Box<Diagnostic>> {
    let mut states = file.items.side_table(State::Unseen);
    let mut order = Vec::with_capacity(file.items.len());
    let mut path = Vec::new();
    for root in file.items.ids() {
        if states[root] == State::Unseen {
            path.push((root, uses[root].iter()));
        }
        while let Some((item, rest)) = path.last_mut() {
            let item = *item;
            states[item] = State::OnPath;
            match rest.next().map(|&(used, span)| (used, span, states[used])) {
                Some((used, _, State::Unseen)) => path.push((used, uses[used].iter())),
                Some((used, span, State::OnPath)) => return Err(cycle(file, used, item, span)),
                Some((_, _, State::Done)) => {}
                None => {
                    states[item] = State::Done;
                    order.push(item);
                    path.pop();
                }
            }
        }
    }
    Ok(order)
}

fn cycle(file: &File, used: ItemId, user: ItemId, span: Span) -> Box<Diagnostic> {
    let name = file.items[used].name.text;
    let through = match used == user {
        true => String::new(),
        false => format!(" through `{}`", file.items[user].name.text),
    };
    let error = |message| Diagnostic::error(span, message);
    Box::new(match file.items[used].kind {
        ItemKind::Const { .. } => error(format!("constant `{name}` depends on itself{through}")),
        ItemKind::Record { .. } => error(format!("record `{name}` contains itself{through}")),
        ItemKind::Function(_) => error(format!("recursion: `{name}` calls itself{through}"))
            .with_help("every call is inlined, so write it as a loop"),
    })
}
