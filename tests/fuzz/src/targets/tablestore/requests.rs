//! A valid request of each kind. `src/service/tablestore/wire` names the fields.

pub const ALL: &str = r#"
CreateTable { 1 { 1 t 2 { 1 a 2 2 } 2 { 1 b 2 1 3 1 } 3 { 1 c 2 1 } } 2 { 1 { 1 0 2 0 } } 3 { 1 -1 2 1 5 86400 6 1 }
7 { 1 i 2 c 4 0 5 0 } } PutRow { 1 t 2 [[[a x] [b $automatic]] [[c 1]]] 3 { 1 0 } 4 { 1 1 } } DescribeTable { 1 t }
GetRange { 1 i 2 0 5 1 7 [[[c $lowest] [a $lowest] [b $lowest]]] 8 [[[c $highest] [a $highest] [b $highest]]] }
DropIndex { 1 t 2 i } CreateIndex { 1 t 2 { 1 j 2 a 2 c 4 1 5 1 } } ListTable {} DeleteTable { 1 t }

GetRow { 1 jobs 2 [[[team a] [id 1]]] 3 title 4 { 1 0 2 1900000000000 } 7 { 1 2 2 { 1 3 2 { 1 1 2 { 1 3 2 hours 3 [1] 4 1 5 0 } }
2 { 1 1 2 { 1 1 2 title 3 [2] 4 0 5 1 6 { 1 "(\d+)" 2 1 } } } } } }

GetRow { 1 wide 2 [[[team a] [id 1]]] 5 2 7 { 1 3 2 { 1 1 2 2 } } 8 c1 9 c2 }
BatchGetRow { 1 { 1 jobs 2 [[[team a] [id 2]]] 4 hours 5 { 3 5 } } } ComputeSplitPointsBySize { 1 jobs 2 1 3 100 }

GetRange { 1 jobs 2 1 3 hours 5 1 6 2 7 [[[team b] [id $highest]]] 8 [[[team a] [id 0]]] }

BatchWriteRow { 1 { 1 jobs 2 { 1 2 2 [[[team a] [id 1]] [[hours 1 4] [x 1.5]]] 3 { 1 1 } 4 { 1 2 2 hours } }
2 { 1 3 2 [[[team a] [id 2]] true] 3 { 1 0 2 { 1 1 2 { 1 2 2 status 3 [x] 4 1 5 1 } } } } } 3 1 }

StartLocalTransaction { 1 jobs 2 [[[team a]]] } PutRow { 1 jobs 2 [[[team a] [id 7]] [[x 1]]] 3 { 1 2 } 5 $last }
GetRow { 1 jobs 2 [[[team a] [id 7]]] 5 1 11 $last } CommitTransaction { 1 $last } AbortTransaction { 1 $last }

UpdateTable { 1 log 3 { 1 86400 2 2 } 4 { 1 1 2 24 3 x } } PutRow { 1 log 2 [[[team a] [id 1]] [[x 1]]] 3 { 1 0 } } ListStream { 1 log }
DescribeStream { 1 log_1800000060000000 } GetShardIterator { 1 log_1800000060000000 2 shard-0 3 5 }
GetStreamRecord { 1 $last 2 5 4 2 6 { 1 3 } 7 { 1 2 } }

CreateSearchIndex { 1 log 2 s 3 { 1 { 1 text 2 5 4 fuzzy 10 { 1 1 2 3 } 14 1 } 1 { 1 d 2 8 13 "yyyy-MM-dd'T'HH:mm:ss.SSS" 13 epoch_micros }
1 { 1 n 2 6 8 { 1 k 2 4 9 1 } } 1 { 1 v 2 9 15 { 1 0 2 2 3 1 } } 3 { 1 { 4 { 1 0 } } } } 5 -1 } DescribeSearchIndex { 1 log 2 s }
Search { 1 log 2 s 3 { 1 1 } 4 { 4 { 1 1 2 { 1 text 2 irs } } 12 { 1 { 1 text 2 1 3 20 4 < 5 > 6 1 } 2 1 } } }
UpdateSearchIndex { 1 log 2 s 5 -1 } ListSearchIndex { 1 log } DeleteSearchIndex { 1 log 2 s }

Search { 1 jobs 2 main 3 { 1 2 2 hours } 4 { 1 0 2 1 8 1 5 { 1 status } 6 { 1 { 1 { 1 hours 2 1 3 0 5 [1.5] } } 1 { 2 { 1 site 2 1,2 } } }
4 { 1 6 2 { 4 { 1 3 2 { 1 status 2 [open] f3 2 } } 4 { 1 4 2 { 1 hours 2 [1.5] 3 [9.5] 4 1 5 0 } } 4 { 1 2 2 { 1 title 2 pump 4 0 } }
4 { 1 10 2 { 1 status 2 o* } } 4 { 1 13 2 { 1 site 2 1,2 3 5.5 } } 4 { 1 17 2 { 1 shape 2 1 f4 1 f4 0 } } 6 50% } } } }

Search { 1 jobs 2 main 4 { 4 { 1 9 2 { 1 parts 2 { 1 11 2 {} } 3 2 5 { 1 { 1 { 5 { 1 1 } } } 2 0 3 1 } } } } }

Search { 1 jobs 2 main 4 { 4 { 1 18 2 { 1 { 1 11 2 {} } 2 { 1 { 1 hours f2 2 3 1 4 1.5 } } 2 { 3 { 1 due 2 1 3 1 4 { 1 5 3 { 1 1 2 5 } } 5 0.5 } } } } } }

Search { 1 jobs 2 main 3 { 1 3 } 4 { 2 0 10 { 1 { 1 a 2 1 3 { 1 hours 2 [1.5] } } 1 { 1 b 2 8 3 { 1 hours 2 50.0 } } 1 { 1 c 2 7 3 { 1 1 } } }
11 { 1 { 1 d 2 1 3 { 1 status 2 3 3 { 1 { 2 { 1 1 } } } 6 1 } } 1 { 1 e 2 2 3 { 1 hours 2 { 1 0.5 2 9.5 } } } 1 { 1 f 2 7 3 { 1 site 2 3 } } } } }

Search { 1 jobs 2 main 4 { 2 0 11 { 1 { 1 a 2 5 3 { 1 hours 2 [2.0] 3 [1.5] 4 0 6 { 1 [0.5] 2 [9.5] } 9 [0.5] } } } } }

Search { 1 jobs 2 main 4 { 2 0 11 { 1 { 1 a 2 6 3 { 1 due 2 { 1 1 2 1 } 3 { 1 [0] 2 [1800000000000] } 5 0 6 "+08:00" 10 { 1 1 2 5 } } } } } }

Search { 1 jobs 2 main 4 { 2 0 11 { 1 { 1 a 2 8 3 { 1 { 1 { 1 b 2 1 3 { 1 status } } 1 { 1 c 2 5 3 { 1 hours 2 [2.0] } } } 2 1 } } } } }

ComputeSplits { 1 jobs 2 { 1 main } } ParallelScan { 1 jobs 2 main 3 { 1 2 2 hours } 5 { 1 { 1 11 2 {} } 2 1 5 0 6 1 } }

SQLQuery { 1 "CREATE TABLE IF NOT EXISTS jobs (team VARCHAR(1024), id BIGINT, hours DOUBLE, title MEDIUMTEXT, PRIMARY KEY (team, id))" 2 2 }
SQLQuery { 1 "SELECT *, hours + 1 FROM jobs j WHERE id IN (SELECT id FROM jobs) ORDER BY 1 LIMIT 1, 2" 2 2 }
SQLQuery { 1 "ALTER TABLE jobs ADD COLUMN done BOOL" 2 2 } SQLQuery { 1 "DESCRIBE jobs" 2 2 } SQLQuery { 1 "DROP MAPPING TABLE jobs" 2 2 }
"#;
