create table visits (
    id bigint auto_increment primary key,
    event varchar(20) unique,
    city text,
    token binary(16),
    made_at timestamp(6) default current_timestamp(6)
);
