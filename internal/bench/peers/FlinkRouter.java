import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.BroadcastProcessFunction;
import org.apache.flink.util.Collector;

/** The DIM job on Flink up to its sink: it reads a topic and the rules, and hands each row with its rule to write. */
abstract class FlinkRouter extends BroadcastProcessFunction<String, String, Void> {
  private static final MapStateDescriptor<String, String> RULES = new MapStateDescriptor<>("rules", String.class, String.class);
  static final int PORT = Integer.getInteger("port");

  private transient Map<String, String[]> preloaded;

  abstract void write(String[] rule, JSONObject row) throws Exception;

  void run(String topic) throws Exception {
    StreamExecutionEnvironment env = Flinks.environment(4);
    KafkaSource<String> changes = KafkaSource.<String>builder()
        .setBootstrapServers("127.0.0.1:" + (PORT + 2)).setTopics(topic).setStartingOffsets(OffsetsInitializer.earliest())
        .setValueOnlyDeserializer(new SimpleStringSchema()).build();
    env.fromSource(changes, WatermarkStrategy.noWatermarks(), "changes")
        .connect(env.fromSource(Flinks.mysql("edu_config.table_process").build(), WatermarkStrategy.noWatermarks(), "rules")
            .setParallelism(1).broadcast(RULES))
        .process(this);
    env.execute();
  }

  @Override
  public void open(Configuration unused) throws Exception {
    preloaded = new HashMap<>();
    try (Connection mysql = DriverManager.getConnection("jdbc:mysql://127.0.0.1:" + PORT + "/edu_config?user=root");
        ResultSet rule = mysql.createStatement().executeQuery("SELECT source_table, sink_table, sink_columns FROM table_process")) {
      while (rule.next()) preloaded.put(rule.getString(1), (rule.getString(2) + "," + rule.getString(3)).split("\\s*,\\s*"));
    }
  }

  @Override
  public void processBroadcastElement(String json, Context context, Collector<Void> unused) throws Exception {
    JSONObject rule = JSON.parseObject(json).getJSONObject("after");
    context.getBroadcastState(RULES).put(rule.getString("source_table"), rule.getString("sink_table"));
  }

  @Override
  public void processElement(String json, ReadOnlyContext context, Collector<Void> unused) throws Exception {
    JSONObject change = JSON.parseObject(json);
    String[] rule = preloaded.get(change.getString("table")); // The sink table, then its columns.
    if (rule == null) return;
    write(rule, change.getJSONObject("data"));
  }
}
