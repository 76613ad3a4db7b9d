/// A pattern as on a RabbitMQ topic exchange: words between dots, where `*` is any one word and
/// `#` is any number of words. A word may be empty, and the empty key has no words.
///
/// ```
/// use amqp_source::TopicPattern;
///
/// let pattern = TopicPattern::new("audit.#.user");
/// assert!(pattern.matches("audit.eu.login.user"));
/// assert!(pattern.matches("audit.user"));
/// assert!(!pattern.matches("audit.users"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPattern {
    words: Vec<Word>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Word {
    Literal(Box<[u8]>),
    One,
    Many,
}

impl TopicPattern {
    /// Any text is a pattern.
    pub fn new(pattern: &str) -> Self {
        let words = words(pattern.as_bytes()).map(|word| match word {
            b"*" => Word::One,
            b"#" => Word::Many,
            literal => Word::Literal(literal.into()),
        });
        Self { words: words.collect() }
    }

    /// Whether `key` matches. The time is at most the product of the two numbers of words.
    pub fn matches(&self, key: impl AsRef<[u8]>) -> bool {
        let (mut pattern, mut key) = (self.words.iter(), words(key.as_ref()));
        // Only the latest `#` is ever widened: what an earlier one could take, it can take too.
        let mut after_many = None;
        loop {
            let agrees = match pattern.next() {
                Some(Word::Many) => {
                    after_many = Some((pattern.clone(), key.clone()));
                    true
                }
                Some(Word::One) => key.next().is_some(),
                Some(Word::Literal(literal)) => key.next() == Some(literal),
                None if key.next().is_none() => return true,
                None => false,
            };
            if !agrees {
                let Some((rest_of_pattern, rest_of_key)) = &mut after_many else {
                    return false;
                };
                if rest_of_key.next().is_none() {
                    return false;
                }
                (pattern, key) = (rest_of_pattern.clone(), rest_of_key.clone());
            }
        }
    }
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split(|byte| *byte == b'.').skip(usize::from(text.is_empty()))
}
