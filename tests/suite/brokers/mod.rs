//! Consumers' options, logins that change, and AMQP 0-9-1 brokers other than RabbitMQ.

mod consumers;
mod logins;
mod others;
mod stand_in;
