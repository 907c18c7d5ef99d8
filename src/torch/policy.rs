//! Policies for `pattn.Policy`.
//!
//! Rust cannot call Python's functions. So the work runs on a thread of its own, and each time it needs one, it
//! replies with a question and waits for Python to come back with the answer.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tch::Tensor;

use super::objects::{Object, Reply};
use crate::policy::{About, Options, Policy, Problem};
use crate::set::Set;

/// What Python says of its problem.
#[derive(Deserialize)]
struct Terms {
    constrained: bool,
    penalty: Option<f64>,
}

/// The tensors are any inputs, and then those of the set or the policy.
#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
enum Request {
    Fit { within: Value, terms: Terms, options: Options },
    Decide { about: About, terms: Terms, refine: usize },
    Answer,
    Save { about: About, path: PathBuf },
    Load { path: PathBuf },
}

/// Python's end of the work. Dropping it ends the work at its next question.
type Conversation = Mutex<(Sender<Tensor>, Receiver<Result<Reply>>)>;

pub fn handle(object: &Object, request: Value, tensors: Vec<Tensor>) -> Result<Reply> {
    let (mut given, mut answer) = (tensors.into_iter(), None);
    let reply = |policy: Policy| {
        let (about, tensors) = policy.parts();
        (json!({ "about": about }), tensors)
    };
    match serde_json::from_value(request)? {
        Request::Fit { within, terms, options } => {
            let (x, set) = (given.next().context("expected inputs")?, Set::restore(&within, given.next().as_ref())?);
            start(object, terms, move |problem| Policy::fit(&set, problem, &x, &options).map(reply));
        }
        Request::Decide { about, terms, refine } => {
            let (x, policy) = (given.next().context("expected inputs")?, Policy::from_parts(about, given));
            let decide = move |problem: &Problem| {
                policy.decide(problem, &x, refine).map(|decided| (json!({}), vec![decided.points, decided.feasible]))
            };
            if refine == 0 && !terms.constrained {
                return decide(&Problem::new(&|_, _| unreachable!("only refining calls the cost")));
            }
            start(object, terms, decide);
        }
        Request::Answer => answer = given.next(),
        Request::Save { about, path } => {
            return Policy::from_parts(about, given).save(&path).map(|()| Reply::default());
        }
        Request::Load { path } => return Policy::load(&path).map(reply),
    }
    let conversation = object.get::<Conversation>().context("nothing was asked")?;
    let (answers, replies) = &*conversation.lock().ok().context("the work failed")?;
    answer.map(|answer| answers.send(answer));
    replies.recv().context("the work failed")?
}

fn start(object: &Object, terms: Terms, work: impl FnOnce(&Problem) -> Result<Reply> + Send + 'static) {
    let ((answers, heard), (said, replies)) = (channel(), channel());
    object.set::<Conversation>(Mutex::new((answers, replies)));
    std::thread::spawn(move || {
        let ask = |function: &str, x: &Tensor, y: &Tensor| {
            let _ = said.send(Ok((json!({ "ask": function }), vec![x.shallow_clone(), y.shallow_clone()])));
            Ok(heard.recv()?)
        };
        let (cost, constraint) = (|x: &_, y: &_| ask("cost", x, y), |x: &_, y: &_| ask("constraint", x, y));
        let constraint = terms.constrained.then_some(&constraint as _);
        let _ = said.send(work(&Problem { cost: &cost, constraint, penalty: terms.penalty }));
    });
}
