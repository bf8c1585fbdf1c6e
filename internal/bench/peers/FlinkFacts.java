import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * FlinkFacts TOPIC RULES PARTITIONS: the job that splits fact tables into topics, at least once, to the topic's end.
 * RULES is a file with a header, and then lines of source_table;source_type;sink_table;sink_columns.
 */
public class FlinkFacts implements FlatMapFunction<String, Tuple3<String, Integer, byte[]>> {
  private final Map<String, String> topics = new HashMap<>();
  private final Map<String, Set<String>> columns = new HashMap<>();

  public static void main(String[] args) throws Exception {
    FlinkFacts split = new FlinkFacts();
    List<String> lines = Files.readAllLines(Path.of(args[1]));
    for (String line : lines.subList(1, lines.size())) {
      String[] cells = line.split(";");
      split.topics.put(cells[0] + ":" + cells[1], cells[2]);
      split.columns.put(cells[0] + ":" + cells[1], new HashSet<>(List.of(cells[3].split(","))));
    }
    String broker = "127.0.0.1:" + (Integer.getInteger("port") + 2);
    int partitions = Integer.parseInt(args[2]);
    KafkaSource<String> changes = KafkaSource.<String>builder()
        .setBootstrapServers(broker).setTopics(args[0]).setStartingOffsets(OffsetsInitializer.earliest()).setBounded(OffsetsInitializer.latest())
        .setValueOnlyDeserializer(new SimpleStringSchema()).build();
    KafkaRecordSerializationSchema<Tuple3<String, Integer, byte[]>> record =
        (fact, context, time) -> new ProducerRecord<>(fact.f0, Math.floorMod(fact.f1, partitions), null, fact.f2);
    StreamExecutionEnvironment env = Flinks.environment(Math.min(partitions, Runtime.getRuntime().availableProcessors()));
    env.fromSource(changes, WatermarkStrategy.noWatermarks(), "changes").flatMap(split)
        .sinkTo(KafkaSink.<Tuple3<String, Integer, byte[]>>builder()
            .setBootstrapServers(broker).setRecordSerializer(record).setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE).build());
    env.execute();
    Runtime.getRuntime().halt(0);
  }

  @Override
  public void flatMap(String json, Collector<Tuple3<String, Integer, byte[]>> out) {
    JSONObject change = JSON.parseObject(json);
    String rule = change.getString("table") + ":" + change.getString("type");
    String topic = topics.get(rule);
    if (topic == null) return;
    JSONObject row = change.getJSONObject("data");
    int order = row.getString("id").hashCode();
    row.keySet().retainAll(columns.get(rule));
    row.put("ts", change.getLong("ts"));
    out.collect(Tuple3.of(topic, order, JSON.toJSONBytes(row)));
  }
}
