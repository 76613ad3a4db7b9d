//! Adds [checks](super::memory_check) to a program's syntax tree, wherever the input can make its
//! memory grow with no call of a function: in loops, and where `*` repeats text.

use std::collections::BTreeSet;

use vrl::{
    parser::ast::*,
    prelude::{Function, Span, kind},
};

use super::memory_check::{NAME, Role};

/// These build their result from what the closure returns.
const COLLECTING: [&str; 3] = ["map_keys", "map_values", "replace_with"];

pub(super) struct Instrumenter<'a> {
    pub functions: &'a [Box<dyn Function>],
    pub variables: BTreeSet<Ident>,
}

impl Instrumenter<'_> {
    pub(super) fn program(&mut self, program: Program) -> Program {
        let mut root = |root| match root {
            RootExpr::Expr(expression) => RootExpr::Expr(self.expression(expression)),
            error => error,
        };
        Program(program.into_iter().map(|node| node.map(&mut root)).collect())
    }

    fn expression(&mut self, node: Node<Expr>) -> Node<Expr> {
        node.map(|expression| match expression {
            Expr::Container(node) => Expr::Container(node.map(|it| self.container(it))),
            Expr::IfStatement(node) => Expr::IfStatement(node.map(|it| self.if_statement(it))),
            Expr::Op(node) => Expr::Op(node.map(|it| self.operation(it))),
            Expr::Assignment(node) => Expr::Assignment(node.map(|it| self.assignment(it))),
            Expr::Query(node) => Expr::Query(node.map(|it| self.query(it))),
            Expr::FunctionCall(node) => Expr::FunctionCall(node.map(|it| self.call(it))),
            Expr::Unary(node) => Expr::Unary(node.map(|Unary::Not(not)| {
                Unary::Not(not.map(|not| {
                    let (sign, operand) = not.take();
                    Not::new(sign.span(), self.expression(*operand))
                }))
            })),
            Expr::Abort(node) => Expr::Abort(
                node.map(|Abort { message }| Abort { message: message.map(|it| self.boxed(*it)) }),
            ),
            Expr::Return(node) => {
                Expr::Return(node.map(|Return { expr }| Return { expr: self.boxed(*expr) }))
            }
            Expr::Variable(name) => {
                self.variables.insert(name.inner().clone());
                Expr::Variable(name)
            }
            leaf @ (Expr::Literal(_) | Expr::Break(_)) => leaf,
        })
    }

    fn boxed(&mut self, node: Node<Expr>) -> Box<Node<Expr>> {
        Box::new(self.expression(node))
    }

    fn all<T: FromIterator<Node<Expr>>>(
        &mut self,
        nodes: impl IntoIterator<Item = Node<Expr>>,
    ) -> T {
        nodes.into_iter().map(|node| self.expression(node)).collect()
    }

    fn block(&mut self, node: Node<Block>) -> Node<Block> {
        node.map(|block| Block(self.all(block)))
    }

    fn container(&mut self, container: Container) -> Container {
        match container {
            Container::Group(node) => {
                Container::Group(Box::new(node.map(|Group(inner)| Group(self.expression(inner)))))
            }
            Container::Block(node) => Container::Block(self.block(node)),
            Container::Array(node) => Container::Array(node.map(|array| self.all(array))),
            Container::Object(node) => Container::Object(node.map(|object| {
                object.into_iter().map(|(name, value)| (name, self.expression(value))).collect()
            })),
        }
    }

    fn if_statement(&mut self, statement: IfStatement) -> IfStatement {
        IfStatement {
            predicate: statement.predicate.map(|predicate| match predicate {
                Predicate::One(node) => Predicate::One(self.boxed(*node)),
                Predicate::Many(nodes) => Predicate::Many(self.all(nodes)),
            }),
            if_node: self.block(statement.if_node),
            else_node: statement.else_node.map(|node| self.block(node)),
        }
    }

    fn operation(&mut self, Op(left, opcode, right): Op) -> Op {
        let (mut left, mut right) = (self.expression(*left), self.expression(*right));
        if *opcode == Opcode::Mul && (self.may_be_text(&left) || self.may_be_text(&right)) {
            left = check(Role::LeftFactor, opcode.span(), vec![left]);
            right = check(Role::RightFactor, opcode.span(), vec![right]);
        }
        Op(Box::new(left), opcode, Box::new(right))
    }

    fn may_be_text(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Literal(node) => !matches!(**node, Literal::Integer(_) | Literal::Float(_)),
            Expr::FunctionCall(call) => (self.functions.iter())
                .filter(|function| function.identifier() == call.ident.inner().as_ref())
                .any(|function| function.return_kind() & !(kind::INTEGER | kind::FLOAT) != 0),
            Expr::Op(operation) => self.may_be_text(&operation.0) || self.may_be_text(&operation.2),
            _ => true,
        }
    }

    fn assignment(&mut self, assignment: Assignment) -> Assignment {
        match assignment {
            Assignment::Single { target, op, expr } => {
                self.note_variable(&target);
                Assignment::Single { target, op, expr: self.boxed(*expr) }
            }
            Assignment::Infallible { ok, err, op, expr } => {
                self.note_variable(&ok);
                Assignment::Infallible { ok, err, op, expr: self.boxed(*expr) }
            }
        }
    }

    fn note_variable(&mut self, target: &AssignmentTarget) {
        if let AssignmentTarget::Internal(name, _) = target {
            self.variables.insert(name.clone());
        }
    }

    fn query(&mut self, Query { target, path }: Query) -> Query {
        let target = target.map(|target| match target {
            QueryTarget::FunctionCall(call) => QueryTarget::FunctionCall(self.call(call)),
            QueryTarget::Container(container) => QueryTarget::Container(self.container(container)),
            other => other,
        });
        Query { target, path }
    }

    fn call(&mut self, call: FunctionCall) -> FunctionCall {
        let arguments = call.arguments.into_iter().map(|node| {
            node.map(|it| FunctionArgument { ident: it.ident, expr: self.expression(it.expr) })
        });
        let arguments = arguments.collect();
        let collects = COLLECTING.contains(&call.ident.inner().as_ref());
        let closure = call.closure.map(|node| node.map(|it| self.closure(it, collects)));
        FunctionCall { arguments, closure, ..call }
    }

    fn closure(&mut self, closure: FunctionClosure, collects: bool) -> FunctionClosure {
        let (span, Block(body)) = self.block(closure.block).take();
        let mut body = if collects { vec![check(Role::Collect, span, body)] } else { body };
        body.insert(0, check(Role::Turn, span, vec![literal(span, Literal::Null)]));
        FunctionClosure { variables: closure.variables, block: Node::new(span, Block(body)) }
    }
}

fn check(role: Role, span: Span, body: Vec<Node<Expr>>) -> Node<Expr> {
    let closure = FunctionClosure { variables: Vec::new(), block: Node::new(span, Block(body)) };
    let role = ("role", literal(span, Literal::Integer(role as i64)));
    call(NAME, false, span, [role], Some(Node::new(span, closure)))
}

/// `name(keyword: value, ..)`, as if it stood at `span`.
pub(super) fn call<'k>(
    name: &str,
    abort_on_error: bool,
    span: Span,
    arguments: impl IntoIterator<Item = (&'k str, Node<Expr>)>,
    closure: Option<Node<FunctionClosure>>,
) -> Node<Expr> {
    let ident = |name: &str| Node::new(span, Ident::new(name));
    let arguments = arguments.into_iter().map(|(keyword, expr)| {
        Node::new(expr.span(), FunctionArgument { ident: Some(ident(keyword)), expr })
    });
    let call = FunctionCall {
        ident: ident(name),
        abort_on_error,
        arguments: arguments.collect(),
        closure,
    };
    Node::new(span, Expr::FunctionCall(Node::new(span, call)))
}

pub(super) fn literal(span: Span, literal: Literal) -> Node<Expr> {
    Node::new(span, Expr::Literal(Node::new(span, literal)))
}
