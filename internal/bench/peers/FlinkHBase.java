import com.alibaba.fastjson.JSONObject;
import org.apache.flink.configuration.Configuration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/** FlinkHBase TOPIC ROWS: the DIM job on Flink, into plain HBase with a put for each row, as users' jobs do. */
public class FlinkHBase extends FlinkRouter {
  private final long total;
  private transient Connection hbase;

  FlinkHBase(long total) {
    this.total = total;
  }

  public static void main(String[] args) throws Exception {
    new FlinkHBase(Long.parseLong(args[1])).run(args[0]);
  }

  @Override
  public void open(Configuration conf) throws Exception {
    super.open(conf);
    hbase = HBaseLimit.connect();
  }

  @Override
  void write(String[] rule, JSONObject row) throws Exception {
    Put put = new Put(Bytes.toBytes(row.getString("id")));
    for (int i = 1; i < rule.length; i++) {
      String value = row.getString(rule[i]);
      if (value != null) put.addColumn(HBaseLimit.FAMILY, Bytes.toBytes(rule[i]), Bytes.toBytes(value));
    }
    try (Table table = hbase.getTable(TableName.valueOf(HBaseLimit.NAMESPACE, rule[0]))) {
      table.put(put);
    }
    Meter.add(1, total); // Users' jobs clear the cache on updates and deletes only.
  }
}
